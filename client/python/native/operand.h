// What Python passes where bytes are meant.

#ifndef PEERCOPY_CLIENT_PYTHON_NATIVE_OPERAND_H_
#define PEERCOPY_CLIENT_PYTHON_NATIVE_OPERAND_H_

#include <nanobind/ndarray.h>

#include <memory>
#include <optional>

#include "client/python/native/calls.h"

namespace peercopy::python {

enum class Use { kRead, kWrite };

// A name or a Buffer.
BufferRef RefOf(nb::handle object);

// The bytes of a contiguous tensor, array or bytes-like object.
struct Memory {
  static Memory Of(nb::handle object, Use use);

  // It takes time to ask a tensor.
  bool on_gpu() const;

  absl::Span<char> bytes;
  // The GPU whose default stream DLPack has put behind the array's producer.
  std::optional<int> awaited_device;
  // One of these keeps the bytes where they are.
  nb::object tensor;
  nb::object memoryview;
  nb::ndarray<nb::ro> array;
};

ScopedBuffer Lend(const Client& client, Memory memory, Timeout timeout);

// One end of a copy: a buffer, or the part of one that an array covers.
struct Operand {
  // Where `range` of the operand is in the buffer. Raises if it runs past an
  // array's end.
  Range Place(const Range& range) const;

  BufferRef buffer;
  uint64_t base = 0;
  std::optional<uint64_t> size;
};

// The ends of one call, with what must last as long as it does.
class Operands {
 public:
  Operands(const Client& client, Timeout timeout)
      : client_(client), timeout_(timeout) {}

  // GPU memory that is not the daemon's is lent for the call.
  Operand Add(nb::handle object, Use use);
  Operand Add(Memory memory);

  // After the last Add().
  CallOptions TakeOptions(nb::handle stream);

 private:
  const Client& client_;
  const Timeout timeout_;
  absl::InlinedVector<Memory, 2> arrays_;
  CudaStreams awaited_;
  // They end with this object, and so after the copy that it was made for.
  std::vector<ScopedBuffer> loans_;
};

}  // namespace peercopy::python

#endif  // PEERCOPY_CLIENT_PYTHON_NATIVE_OPERAND_H_
