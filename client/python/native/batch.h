#ifndef PEERCOPY_CLIENT_PYTHON_NATIVE_BATCH_H_
#define PEERCOPY_CLIENT_PYTHON_NATIVE_BATCH_H_

#include <deque>
#include <vector>

#include "client/python/native/operand.h"

namespace peercopy::python {

// A batch as Python gives it, with the arrays that its spec refers to.
class Batch {
 public:
  // `parts` is a BatchPart or a sequence of them.
  Batch(nb::handle parts, Operands& operands);

  BatchSpec& spec() { return spec_; }

 private:
  void Add(nb::handle part, Operands& operands);
  Places PlacesOf(nb::handle places, Use use, Operands& operands,
                  BufferRef& buffer);
  Numbers NumbersOf(nb::handle numbers);

  BatchSpec spec_;
  std::vector<nb::ndarray<nb::ro>> arrays_;
  std::deque<std::vector<uint64_t>> converted_;
};

}  // namespace peercopy::python

#endif  // PEERCOPY_CLIENT_PYTHON_NATIVE_BATCH_H_
