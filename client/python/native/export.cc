#include "client/python/native/export.h"

#include <algorithm>
#include <iterator>

#include "absl/functional/function_ref.h"

namespace peercopy::python {
namespace {

// What an array needs for as long as it lives.
struct Exported {
  explicit Exported(const View& original) : view(original) {
    std::ranges::copy(view.layout().shape, std::back_inserter(shape));
    std::ranges::copy(StridesOf(view.layout()), std::back_inserter(strides));
  }

  View view;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
};

template <typename Managed>
constexpr const char* kCapsuleName =
    std::is_same_v<Managed, DLManagedTensor> ? "dltensor"
                                             : "dltensor_versioned";

template <typename Managed>
nb::object MakeCapsule(const View& view) {
  Managed managed;
  if constexpr (std::is_same_v<Managed, DLManagedTensorVersioned>) {
    managed.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
    managed.flags =
        view.mapping().writable() ? 0 : DLPACK_FLAG_BITMASK_READ_ONLY;
  }
  const auto [device_type, device] = DlpackDevice(view);
  auto* exported = new Exported(view);
  managed.dl_tensor = {
      .data = view.data(),
      .device = {static_cast<DLDeviceType>(device_type), device},
      .ndim = static_cast<int32_t>(exported->shape.size()),
      .dtype = DlpackType(view.layout().type),
      .shape = exported->shape.data(),
      .strides = exported->strides.data()};
  managed.manager_ctx = exported;
  managed.deleter = [](Managed* self) {
    delete static_cast<Exported*>(self->manager_ctx);
    delete self;
  };
  return nb::steal(PyCapsule_New(
      new Managed(managed), kCapsuleName<Managed>, [](PyObject* capsule) {
        // A consumer renames the capsule, and then calls the deleter itself.
        if (PyCapsule_IsValid(capsule, kCapsuleName<Managed>) == 0) return;
        auto* unused = static_cast<Managed*>(
            PyCapsule_GetPointer(capsule, kCapsuleName<Managed>));
        unused->deleter(unused);
      }));
}

// Null if the buffer protocol can describe `view` as `flags` ask.
const char* Obstacle(const View& view, int flags) {
  if (view.mapping().cuda_device()) {
    return "the buffer is on a GPU; use from_dlpack()";
  }
  if ((flags & PyBUF_WRITABLE) != 0 && !view.mapping().writable()) {
    return "the mapping is read-only";
  }
  if ((flags & PyBUF_FORMAT) != 0 &&
      TraitsOf(view.layout().type).python_format == nullptr) {
    return "the buffer protocol lacks this element type; use from_dlpack()";
  }
  const auto asks = [flags](int wish) { return (flags & wish) == wish; };
  const bool rows = IsRowMajor(view.layout());
  const bool columns = IsColumnMajor(view.layout());
  if ((!rows && (!asks(PyBUF_STRIDES) || asks(PyBUF_C_CONTIGUOUS))) ||
      (!columns && asks(PyBUF_F_CONTIGUOUS)) ||
      (!rows && !columns && asks(PyBUF_ANY_CONTIGUOUS))) {
    return "the mapping's elements are not in the order asked for";
  }
  return nullptr;
}

}  // namespace

IntPair DlpackDevice(const View& view) {
  const std::optional<int> gpu = view.mapping().cuda_device();
  return {gpu ? kDLCUDA : kDLCPU, gpu.value_or(0)};
}

nb::object ToDlpack(const View& view, std::optional<IntPair> max_version,
                    std::optional<IntPair> device, std::optional<bool> copy) {
  if (copy.value_or(false) || (device && *device != DlpackDevice(view))) {
    throw nb::buffer_error("a mapping is shared where it is, and never copied");
  }
  return max_version && max_version->first >= 1
             ? MakeCapsule<DLManagedTensorVersioned>(view)
             : MakeCapsule<DLManagedTensor>(view);
}

int GetBuffer(PyObject* owner, absl::FunctionRef<const View&()> find_view,
              Py_buffer* out, int flags) {
  out->obj = nullptr;
  try {
    const View& view = find_view();
    if (const char* obstacle = Obstacle(view, flags)) {
      PyErr_SetString(PyExc_BufferError, obstacle);
      return -1;
    }
    auto* exported = new Exported(view);
    const int element = ElementBytes(view.layout().type);
    for (int64_t& stride : exported->strides) stride *= element;
    const bool shaped = (flags & PyBUF_ND) != 0;
    *out = {
        .buf = view.data(),
        .obj = Py_NewRef(owner),
        .len = static_cast<Py_ssize_t>(ElementCount(view.layout()) * element),
        .itemsize = element,
        .readonly = !view.mapping().writable(),
        .ndim = shaped ? static_cast<int>(exported->shape.size()) : 1,
        .format =
            (flags & PyBUF_FORMAT) != 0
                ? const_cast<char*>(TraitsOf(view.layout().type).python_format)
                : nullptr,
        .shape = shaped ? exported->shape.data() : nullptr,
        .strides = (flags & PyBUF_STRIDES) == PyBUF_STRIDES
                       ? exported->strides.data()
                       : nullptr,
        .internal = exported};
    return 0;
  } catch (nb::python_error& error) {
    error.restore();
    return -1;
  }
}

void ReleaseBuffer(PyObject* /*owner*/, Py_buffer* buffer) {
  delete static_cast<Exported*>(buffer->internal);
}

}  // namespace peercopy::python
