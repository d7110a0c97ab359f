#include "client/python/native/buffer.h"

#include "absl/strings/str_format.h"
#include "client/python/native/export.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/base/units.h"

namespace peercopy::python {
namespace {

const View& ViewOf(View& view) { return view; }
const View& ViewOf(Buffer& buffer) { return buffer.view(); }

// A class that is an array to other libraries, and a context manager.
template <typename T>
nb::class_<T> BindArray(nb::module_& module, const char* name) {
  constexpr getbufferproc kGet = [](PyObject* self, Py_buffer* out, int flags) {
    return GetBuffer(
        self,
        [self]() -> const View& { return ViewOf(*nb::inst_ptr<T>(self)); }, out,
        flags);
  };
  static const PyType_Slot kSlots[] = {
      {Py_bf_getbuffer, reinterpret_cast<void*>(kGet)},
      {Py_bf_releasebuffer, reinterpret_cast<void*>(ReleaseBuffer)},
      {}};
  return nb::class_<T>(module, name, nb::type_slots(kSlots),
                       nb::is_weak_referenceable())
      // The daemon's work has landed before its reply, so no stream need wait.
      .def(
          "__dlpack__",
          [](T& self, nb::handle /*stream*/, std::optional<IntPair> max_version,
             std::optional<IntPair> device, std::optional<bool> copy) {
            return ToDlpack(ViewOf(self), max_version, device, copy);
          },
          nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(),
          "dl_device"_a = nb::none(), "copy"_a = nb::none())
      // NumPy asks this only after the buffer protocol failed, whose error it
      // hides.
      .def("__array__",
           [](nb::handle self, const nb::args&, const nb::kwargs&) {
             return nb::module_::import_("numpy").attr("asarray")(
                 nb::builtins()["memoryview"](self));
           })
      .def("__dlpack_device__",
           [](T& self) { return DlpackDevice(ViewOf(self)); })
      .def(
          "view",
          [](T& self, nb::handle dtype,
             std::optional<std::vector<int64_t>> shape, uint64_t offset) {
            return ViewOf(self).As(dtype, std::move(shape), offset);
          },
          "dtype"_a = "uint8", "shape"_a = nb::none(), nb::kw_only(),
          "offset"_a = 0)
      .def("close", &T::Close)
      .def("__enter__", [](nb::object self) { return self; })
      .def("__exit__", [](T& self, const nb::args&) { self.Close(); });
}

nb::object DtypeOf(const Layout& layout) {
  return nb::cast(ElementTypeName(layout.type));
}
nb::object ShapeOf(const Layout& layout) {
  return nb::tuple(nb::cast(layout.shape));
}
nb::object StepsOf(const Layout& layout) {
  return nb::tuple(nb::cast(StridesOf(layout)));
}

template <auto kPart>
nb::object OfView(const View& view) {
  return kPart(view.layout());
}

template <auto kPart>
nb::object OfBuffer(const Buffer& buffer) {
  return buffer.info().layout ? kPart(*buffer.info().layout) : nb::none();
}

template <auto kField>
auto Field(const Buffer& buffer) {
  return buffer.info().*kField;
}

}  // namespace

View Map(const Client& client, const BufferRef& buffer, bool writable,
         Timeout timeout, std::shared_ptr<void> owner) {
  const CallOptions options = Options(timeout);
  return {Run([&] {
            return client.Map(
                buffer, writable ? MapAccess::kReadWrite : MapAccess::kReadOnly,
                options);
          }),
          std::move(owner)};
}

const View& Buffer::view() {
  if (!view_) view_ = Map(/*writable=*/true, {});
  return *view_;
}

View Buffer::Map(bool writable, Timeout timeout) const {
  return python::Map(client_, ref(), writable, timeout, scoped_);
}

Buffer Buffer::Side(std::string_view location) const {
  if (location != "host" && location != "device") {
    Raise(Error(Reason::kInvalidRequest,
                "%s is not a side: say \"host\" or \"device\"",
                Quote(location)));
  }
  Buffer other(client_, info_);
  other.side_ = location == "host" ? Location::kHost : Location::kDevice;
  other.scoped_ = scoped_;
  return other;
}

void Buffer::Resize(uint64_t size, Timeout timeout) {
  Unmap();
  info_ = Run([&, ref = BufferRef(info_), options = Options(timeout)] {
    return client_.Resize(ref, size, options);
  });
}

void Buffer::Publish(const std::string& name,
                     std::optional<uint64_t> if_generation, nb::handle stream,
                     Timeout timeout) {
  info_ = Run([&, ref = BufferRef(info_), options = Options(timeout, stream)] {
    return client_.Publish(ref, name, if_generation, options);
  });
}

void Buffer::Close() {
  Unmap();
  if (const std::shared_ptr<ScopedBuffer> scoped = std::move(scoped_);
      scoped != nullptr && !side_) {
    Run([&, options = Options()] { return scoped->Close(options); });
  }
}

void Buffer::Unmap() {
  if (std::optional<View> view = std::exchange(view_, {})) view->Close();
}

void BindBuffers(nb::module_& module) {
  BindArray<View>(module, "Mapping")
      .def_prop_ro("address",
                   [](const View& view) {
                     return reinterpret_cast<uintptr_t>(view.data());
                   })
      .def_prop_ro("size", &View::size)
      .def_prop_ro("dtype", OfView<DtypeOf>)
      .def_prop_ro("shape", OfView<ShapeOf>)
      .def_prop_ro("strides", OfView<StepsOf>)
      .def_prop_ro("writable",
                   [](const View& view) { return view.mapping().writable(); })
      .def_prop_ro(
          "cuda_device",
          [](const View& view) { return view.mapping().cuda_device(); })
      .def_prop_ro("generation", [](const View& view) {
        return view.mapping().buffer().generation;
      });

  BindArray<Buffer>(module, "Buffer")
      .def_prop_ro("id", Field<&BufferInfo::id>)
      .def_prop_ro("name", Field<&BufferInfo::name>)
      .def_prop_ro("generation", Field<&BufferInfo::generation>)
      .def_prop_ro("kernel", Field<&BufferInfo::kernel>)
      .def_prop_ro("device_uuid", Field<&BufferInfo::device_uuid>)
      .def_prop_ro("size", Field<&BufferInfo::size>)
      .def_prop_ro("capacity", Field<&BufferInfo::capacity>)
      .def_prop_ro("tensor_count", Field<&BufferInfo::tensor_count>)
      .def_prop_ro("base_id", Field<&BufferInfo::base_id>)
      .def_prop_ro("base_offset", Field<&BufferInfo::base_offset>)
      .def_prop_ro("dtype", OfBuffer<DtypeOf>)
      .def_prop_ro("shape", OfBuffer<ShapeOf>)
      .def_prop_ro("strides", OfBuffer<StepsOf>)
      .def_prop_ro("mirror",
                   [](const Buffer& buffer) {
                     const std::optional<MirrorState>& state =
                         buffer.info().mirror;
                     return state ? std::optional(MirrorStateName(*state))
                                  : std::nullopt;
                   })
      .def("side", &Buffer::Side, "location"_a)
      .def_prop_ro("location",
                   [](const Buffer& buffer) {
                     return LocationName(buffer.info().location);
                   })
      .def("map", &Buffer::Map, nb::kw_only(), "writable"_a = false,
           "timeout"_a = nb::none())
      .def("resize", &Buffer::Resize, "size"_a, nb::kw_only(),
           "timeout"_a = nb::none())
      .def("publish", &Buffer::Publish, "name"_a, nb::kw_only(),
           "if_generation"_a = nb::none(), "stream"_a = nb::none(),
           "timeout"_a = nb::none())
      .def("__repr__", [](const Buffer& buffer) {
        const BufferInfo& info = buffer.info();
        return absl::StrFormat("<peercopy %s: %s of %s memory on %s>",
                               BufferLabel(info.name, info.id),
                               FormatSize(info.size),
                               LocationName(info.location), info.kernel);
      });
}

}  // namespace peercopy::python
