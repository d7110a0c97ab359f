// The client's methods for typed arrays, sets of tensors and their files.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_format.h"
#include "client/python/native/buffer.h"
#include "client/python/native/operand.h"
#include "client/python/native/results.h"
#include "client/python/native/session.h"
#include "lib/base/layout.h"
#include "lib/base/status.h"

namespace peercopy::python {
namespace {

using Path = std::filesystem::path;

// An array of any strides.
struct Array {
  static Array Of(nb::handle object, Use use);
  // For the calls that touch the elements here.
  static Array OnHost(nb::handle object, Use use);

  void* data() const { return const_cast<void*>(owner.data()); }

  nb::ndarray<nb::ro> owner;
  Layout layout;
};

Array Array::Of(nb::handle object, Use use) {
  nb::object plain = nb::borrow(object);
  // DLPack refuses a PyTorch tensor that has a gradient, and would drop a lazy
  // sign.
  if (nb::hasattr(object, "is_neg")) {
    plain = plain.attr("detach")();
    if (use == Use::kRead) {
      plain = plain.attr("resolve_conj")().attr("resolve_neg")();
    }
    if (plain.attr("is_neg")().is(Py_True)) plain = nb::none();
  }
  Array array;
  nb::ndarray<> writable;
  if (use == Use::kWrite && nb::try_cast(plain, writable, /*convert=*/false)) {
    array.owner = nb::ndarray<nb::ro>(writable);
  }
  if (use == Use::kRead) nb::try_cast(plain, array.owner, /*convert=*/false);
  const auto types = AllElementTypes();
  const auto* type = std::ranges::find_if(
      types, [&, given = array.owner.dtype()](const ElementTraits& traits) {
        const DLDataType known = DlpackType(traits.type);
        return known.code == given.code && known.bits == given.bits &&
               known.lanes == given.lanes;
      });
  if (!array.owner.is_valid() || type == types.end()) {
    throw nb::type_error(
        absl::StrFormat(
            "this %s is not %s array of numbers in this machine's byte order",
            nb::inst_name(object).c_str(),
            use == Use::kWrite ? "a writable" : "an")
            .c_str());
  }
  array.layout.type = type->type;
  for (size_t i = 0; i < array.owner.ndim(); ++i) {
    if (array.owner.stride(i) < 0 && array.owner.shape(i) > 1) {
      Raise(Error(Reason::kInvalidRequest,
                  "the array runs backwards; copy it first"));
    }
    array.layout.shape.push_back(array.owner.shape(i));
    array.layout.strides.push_back(std::abs(array.owner.stride(i)));
  }
  if (IsRowMajor(array.layout)) array.layout.strides.clear();
  return array;
}

Array Array::OnHost(nb::handle object, Use use) {
  Array array = Of(object, use);
  if (array.owner.device_type() == kDLCPU ||
      array.owner.device_type() == kDLCUDAHost) {
    return array;
  }
  Raise(
      Error(Reason::kInvalidRequest,
            "the array is on a GPU; use put(), write(), read() or publish()"));
}

struct Attached {
  nb::dict tensors;
  Labels labels;
  uint64_t generation;
};

// Takes any mapping, such as an OrderedDict or a MappingProxyType.
nb::dict AsDict(nb::handle mapping) {
  return mapping.is_none()
             ? nb::dict()
             : nb::borrow<nb::dict>(nb::builtins()["dict"](mapping));
}

Labels LabelsOf(nb::handle mapping) {
  Labels labels;
  if (!nb::try_cast(AsDict(mapping), labels)) {
    throw nb::type_error("labels and their names are strings");
  }
  return labels;
}

Loaded PutArray(const Session& session, std::string name, nb::handle data,
                nb::handle dtype, const Text& on, std::optional<bool> host,
                bool mirrored, nb::handle stream, Timeout timeout) {
  const Client client = session.client();
  const Array array = Array::OnHost(data, Use::kRead);
  NewBuffer place = Place(std::move(name), on, host, mirrored);
  if (!dtype.is_none()) {
    place.layout = {
        TypeOf(dtype), array.layout.shape,
        IsColumnMajor(array.layout) ? array.layout.strides : Shape()};
  }
  const Stored stored = Run([&, options = Options(timeout, stream)] {
    return client.PutArray(place, array.data(), array.layout, options);
  });
  return {stored.moved, client, stored.buffer};
}

Moved WriteArray(const Session& session, nb::handle buffer, nb::handle data,
                 nb::handle stream, Timeout timeout) {
  const Array array = Array::OnHost(data, Use::kRead);
  return Run([&, client = session.client(), ref = RefOf(buffer),
              options = Options(timeout, stream)] {
    return client.WriteArray(ref, array.data(), array.layout, options);
  });
}

Moved ReadInto(const Client& client, const BufferRef& ref, nb::handle into,
               const CallOptions& options) {
  const Array array = Array::OnHost(into, Use::kWrite);
  return Run([&] {
    return client.ReadArray(ref, array.data(), array.layout, options);
  });
}

Moved ReadArray(const Session& session, nb::handle buffer, nb::handle into,
                nb::handle stream, Timeout timeout) {
  return ReadInto(session.client(), RefOf(buffer), into,
                  Options(timeout, stream));
}

nb::object GetArray(const Session& session, nb::handle buffer, nb::handle dtype,
                    nb::handle stream, Timeout timeout) {
  const Client client = session.client();
  const CallOptions options = Options(timeout, stream);
  // It keeps the buffer whose shape was asked, should the name move on.
  const std::optional<Lease> lease =
      Run([&, ref = RefOf(buffer)] { return client.OpenLease(ref, options); });
  const Layout layout = lease->held()->layout.value_or(Layout());
  const ElementType type = dtype.is_none() ? layout.type : TypeOf(dtype);
  if (TraitsOf(type).numpy.empty()) {
    Raise(Error(Reason::kInvalidRequest,
                "NumPy has no %s; use read_array() or map()",
                ElementTypeName(type)));
  }
  nb::object array = nb::module_::import_("numpy").attr("empty")(
      layout.shape, ElementTypeName(type),
      IsRowMajor(layout) || !IsColumnMajor(layout) ? "C" : "F");
  ReadInto(client, *lease->held(), array, options);
  return array;
}

Loaded Publish(const Session& session, std::string name, nb::handle tensors,
               nb::handle labels, const Text& on, std::optional<bool> host,
               bool mirrored, nb::handle stream, Timeout timeout) {
  const Client client = session.client();
  std::vector<Array> arrays;
  std::vector<LiveTensor> live;
  for (const auto& [key, value] : AsDict(tensors)) {
    LiveTensor& tensor = live.emplace_back();
    if (!nb::try_cast(key, tensor.name)) {
      throw nb::type_error("the names of tensors are strings");
    }
    tensor.data = arrays.emplace_back(Array::Of(value, Use::kRead)).data();
    tensor.layout = arrays.back().layout;
  }
  const Stored stored =
      Run([&, place = Place(std::move(name), on, host, mirrored),
           known = LabelsOf(labels), options = Options(timeout, stream)] {
        return client.PublishTensors(place, live, known, options);
      });
  return {stored.moved, client, stored.buffer};
}

Attached Attach(const Session& session, nb::handle buffer, nb::handle expect,
                bool copy, Timeout timeout) {
  Attachment attachment =
      Run([&, client = session.client(), ref = RefOf(buffer),
           labels = LabelsOf(expect), options = Options(timeout)] {
        return client.Attach(
            ref, labels, copy ? AttachAs::kCopy : AttachAs::kShared, options);
      });
  const View whole(std::move(attachment.mapping), nullptr);
  Attached attached{
      {}, std::move(attachment.set.labels), attachment.generation};
  for (TensorInfo& tensor : attachment.set.tensors) {
    attached.tensors[nb::cast(tensor.name)] =
        whole.As(std::move(tensor.layout), tensor.offset);
  }
  return attached;
}

Labels GetLabels(const Session& session, nb::handle buffer, Timeout timeout) {
  return Run([client = session.client(), ref = RefOf(buffer),
              options = Options(timeout)] {
           return client.GetTensors(ref, options);
         })
      .labels;
}

Loaded Load(const Session& session, const Path& path, std::string name,
            nb::handle dtype, const Text& on, std::optional<bool> host,
            bool mirrored, Timeout timeout) {
  const Client client = session.client();
  const std::optional<ElementType> type =
      dtype.is_none() ? std::nullopt : std::optional(TypeOf(dtype));
  const Stored stored = Run([&, options = Options(timeout, Py_False)] {
    return client.Load(path, Place(std::move(name), on, host, mirrored), type,
                       options);
  });
  return {stored.moved, client, stored.buffer};
}

Moved Save(const Session& session, nb::handle buffer, const Path& path,
           const Text& tensor, nb::handle stream, Timeout timeout) {
  return Run([&, client = session.client(), ref = RefOf(buffer),
              options = Options(timeout, stream)] {
    return client.Save(ref, path, tensor.value_or(""), options);
  });
}

}  // namespace

void BindArrays(nb::module_& module, nb::class_<Session>& session) {
  nb::class_<Attached>(module, "Attachment")
      .def_ro("tensors", &Attached::tensors)
      .def_ro("labels", &Attached::labels)
      .def_ro("generation", &Attached::generation);
  const nb::kw_only keywords;
  const auto buffer = "buffer"_a;
  const auto dtype = "dtype"_a = nb::none();
  const auto on = "on"_a = nb::none();
  const auto host = "host"_a = nb::none();
  const auto mirrored = "mirrored"_a = false;
  const auto stream = "stream"_a = nb::none();
  const auto timeout = "timeout"_a = nb::none();
  session
      .def("put_array", PutArray, "name"_a, "array"_a, keywords, dtype, on,
           host, mirrored, stream, timeout)
      .def("write_array", WriteArray, buffer, "array"_a, keywords, stream,
           timeout)
      .def("read_array", ReadArray, buffer, "into"_a, keywords, stream, timeout)
      .def("get_array", GetArray, buffer, keywords, dtype, stream, timeout)
      .def("publish", Publish, "name"_a, "tensors"_a, "labels"_a = nb::none(),
           keywords, on, host, mirrored, stream, timeout)
      .def("attach", Attach, buffer, keywords, "expect"_a = nb::none(),
           "copy"_a = false, timeout)
      .def("labels", GetLabels, buffer, keywords, timeout)
      .def("load", Load, "path"_a, "name"_a, keywords, dtype, on, host,
           mirrored, timeout)
      .def("save", Save, buffer, "path"_a, keywords, "tensor"_a = nb::none(),
           stream, timeout);
}

}  // namespace peercopy::python
