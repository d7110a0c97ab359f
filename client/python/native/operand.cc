#include "client/python/native/operand.h"

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "absl/types/span.h"
#include "client/python/native/buffer.h"
#include "lib/base/byte_range.h"
#include "lib/base/status.h"

namespace peercopy::python {
namespace {

nb::handle Interned(const char* name) {
  return PyUnicode_InternFromString(name);
}

absl::Status NotInOrder() {
  return Error(Reason::kInvalidRequest,
               "the tensor's memory does not hold its values in order; use "
               "contiguous(), resolve_conj() or resolve_neg()");
}

// Describes a tensor through DLPack's table of C functions, which newer
// versions of PyTorch have. Each question put to it in Python takes as long as
// all this.
std::optional<DLTensor> Describe(nb::handle tensor) {
  static const nb::handle kTable = Interned("__dlpack_c_exchange_api__");
  const nb::object capsule = nb::getattr(tensor.type(), kTable, nb::none());
  const auto* table = static_cast<DLPackExchangeAPI*>(
      PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  DLTensor described;
  if (table != nullptr && table->header.version.major == DLPACK_MAJOR_VERSION &&
      table->dltensor_from_py_object_no_sync != nullptr &&
      table->dltensor_from_py_object_no_sync(tensor.ptr(), &described) == 0) {
    return described;
  }
  PyErr_Clear();
  return std::nullopt;
}

absl::Span<char> BytesOf(const DLTensor& tensor) {
  int64_t elements = 1;
  bool contiguous = true;
  for (int dimension = tensor.ndim - 1; dimension >= 0;
       elements *= tensor.shape[dimension--]) {
    contiguous &=
        tensor.shape[dimension] == 1 || tensor.strides[dimension] == elements;
  }
  if (!contiguous && elements > 0) Raise(NotInOrder());
  return {static_cast<char*>(tensor.data) + tensor.byte_offset,
          static_cast<size_t>(elements) * tensor.dtype.bits *
              tensor.dtype.lanes / 8};
}

// Tensor.__dlpack__() takes several microseconds, and refuses one with a
// gradient.
std::optional<Memory> OfTorchTensor(nb::handle object) {
  static const nb::handle kAddress = Interned("data_ptr"),
                          kBytes = Interned("nbytes"),
                          kContiguous = Interned("is_contiguous"),
                          kConjugated = Interned("is_conj"),
                          kNegated = Interned("is_neg");
  if (!nb::hasattr(object.type(), kConjugated)) return std::nullopt;
  const auto holds = [object](nb::handle question) {
    return object.attr(question)().is(Py_True);
  };
  const std::optional<DLTensor> described = Describe(object);
  if (holds(kNegated) ||
      ((!described || described->dtype.code == kDLComplex) &&
       holds(kConjugated)) ||
      (!described && !holds(kContiguous))) {
    Raise(NotInOrder());
  }
  const absl::Span<char> bytes =
      described ? BytesOf(*described)
                : absl::Span<char>(reinterpret_cast<char*>(nb::cast<uintptr_t>(
                                       object.attr(kAddress)())),
                                   nb::cast<size_t>(object.attr(kBytes)));
  if (bytes.data() == nullptr && !bytes.empty()) {
    Raise(
        Error(Reason::kInvalidRequest, "the tensor has no memory of its own"));
  }
  return Memory{.bytes = bytes, .tensor = nb::borrow(object)};
}

std::optional<Memory> OfBufferProtocol(nb::handle object, Use use) {
  Py_buffer buffer;
  // The view keeps the object from being resized.
  nb::object view = nb::steal(PyMemoryView_FromObject(object.ptr()));
  if (!view.is_valid() ||
      PyObject_GetBuffer(view.ptr(), &buffer,
                         PyBUF_C_CONTIGUOUS | PyBUF_FORMAT |
                             (use == Use::kWrite ? PyBUF_WRITABLE : 0)) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const absl::Cleanup release = [&buffer] { PyBuffer_Release(&buffer); };
  if (std::string_view(buffer.format) == "O") {
    throw nb::type_error(
        "an array of Python objects holds only their addresses");
  }
  return Memory{.bytes = {static_cast<char*>(buffer.buf),
                          static_cast<size_t>(buffer.len)},
                .memoryview = std::move(view)};
}

template <typename... Traits>
bool Import(nb::handle object, nb::ndarray<nb::ro>& out) {
  nb::ndarray<nb::c_contig, Traits...> array;
  // A converted copy would take the writes in the original's place.
  if (!nb::try_cast(object, array, /*convert=*/false) || !array.is_valid()) {
    return false;
  }
  out = nb::ndarray<nb::ro>(array);
  return true;
}

}  // namespace

BufferRef RefOf(nb::handle object) {
  if (nb::isinstance<Buffer>(object)) {
    return nb::inst_ptr<Buffer>(object)->ref();
  }
  if (!nb::isinstance<nb::str>(object)) {
    throw nb::type_error("a buffer is given as its name or as a Buffer");
  }
  Py_ssize_t size = 0;
  const char* name = PyUnicode_AsUTF8AndSize(object.ptr(), &size);
  if (name == nullptr) throw nb::python_error();
  return std::string(name, size);
}

Memory Memory::Of(nb::handle object, Use use) {
  if (std::optional<Memory> tensor = OfTorchTensor(object)) {
    return *std::move(tensor);
  }
  if (std::optional<Memory> plain = OfBufferProtocol(object, use)) {
    return *std::move(plain);
  }
  Memory memory;
  nb::ndarray<nb::ro>& array = memory.array;
  if (!nb::hasattr(object, "__dlpack__") ||
      !(use == Use::kRead ? Import<nb::ro>(object, array)
                          : Import<>(object, array))) {
    throw nb::type_error(
        absl::StrFormat(
            "this %s is not a %scontiguous array of numbers or bytes",
            nb::inst_name(object).c_str(),
            use == Use::kWrite ? "writable, " : "")
            .c_str());
  }
  memory.bytes = {static_cast<char*>(const_cast<void*>(array.data())),
                  array.nbytes()};
  if (array.device_type() != kDLCPU && array.device_type() != kDLCUDAHost) {
    memory.awaited_device = array.device_id();
  }
  return memory;
}

bool Memory::on_gpu() const {
  if (!tensor.is_valid()) return awaited_device.has_value();
  if (nb::getattr(tensor, "is_cuda").is(Py_True)) return true;
  if (nb::getattr(tensor, "is_cpu").is(Py_True)) return false;
  Raise(Error(Reason::kInvalidRequest,
              "the tensor is on neither the CPU nor a CUDA GPU"));
}

ScopedBuffer Lend(const Client& client, Memory memory, Timeout timeout) {
  const CallOptions options = Options(timeout);
  const absl::Span<char> bytes = memory.bytes;
  // An empty tensor has no address.
  if (bytes.empty()) {
    return Run([&] {
      return client.AllocateScoped(0, "", Location::kDevice, options);
    });
  }
  std::shared_ptr<void> owner = KeepAlive(std::move(memory));
  return Run([&] {
    return client.Lend(bytes.data(), bytes.size(), std::move(owner), options);
  });
}

Range Operand::Place(const Range& range) const {
  if (!size) return range;
  const absl::StatusOr<ByteRange> checked = CheckRange(range, *size);
  if (!checked.ok()) Raise(Annotate(checked.status(), "the array"));
  return {base + checked->begin, checked->size()};
}

Operand Operands::Add(nb::handle object, Use use) {
  if (nb::isinstance<Buffer>(object) || nb::isinstance<nb::str>(object)) {
    return {RefOf(object)};
  }
  if (!nb::isinstance<View>(object)) return Add(Memory::Of(object, use));
  const View& view = *nb::inst_ptr<View>(object);
  BufferOffset place = view.mapping().place();
  return {std::move(place.buffer), place.offset + view.offset(), view.size()};
}

Operand Operands::Add(Memory memory) {
  const uint64_t size = memory.bytes.size();
  if (memory.awaited_device) {
    awaited_.push_back({nullptr, *memory.awaited_device});
  }
  if (std::optional<BufferOffset> mapped =
          client_.FindMapped(memory.bytes.data(), size)) {
    // An allocator would hand a dropped tensor's memory to the next one.
    arrays_.push_back(std::move(memory));
    return {std::move(mapped->buffer), mapped->offset, size};
  }
  if (!memory.on_gpu() && size > 0) {
    Raise(Error(Reason::kCannotShare,
                "the array is in this process's own host memory; use write() "
                "or read(), or map a host buffer"));
  }
  return {loans_.emplace_back(Lend(client_, std::move(memory), timeout_)).ref(),
          0, size};
}

CallOptions Operands::TakeOptions(nb::handle stream) {
  CallOptions options = Options(timeout_, stream);
  // Without a list, the default streams are waited for anyway.
  if (options.after && stream.is_none()) {
    options.after->insert(options.after->end(), awaited_.begin(),
                          awaited_.end());
  }
  if (!arrays_.empty()) options.keep_alive = KeepAlive(std::move(arrays_));
  return options;
}

}  // namespace peercopy::python
