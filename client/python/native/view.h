#ifndef PEERCOPY_CLIENT_PYTHON_NATIVE_VIEW_H_
#define PEERCOPY_CLIENT_PYTHON_NATIVE_VIEW_H_

#include <dlpack/dlpack.h>

#include <memory>
#include <string_view>
#include <vector>

#include "client/python/native/calls.h"

namespace peercopy::python {

struct ElementType {
  std::string_view name;
  DLDataType dlpack;
  // As the struct module spells it, or null if it cannot.
  const char* format;
};

// Python's Mapping: mapped memory as a contiguous array. Each array that is
// made from it keeps the memory mapped.
class View {
 public:
  // All of it, as bytes. `owner` keeps an unnamed buffer from being freed.
  View(Mapping mapping, std::shared_ptr<void> owner);

  // `offset` bytes further on, as other elements. One dimension may be -1.
  View As(nb::handle dtype, std::optional<std::vector<int64_t>> shape,
          uint64_t offset) const;

  // These raise once it is closed.
  const Mapping& mapping() const;
  char* data() const { return static_cast<char*>(mapping().data()) + offset_; }

  uint64_t offset() const { return offset_; }
  uint64_t size() const { return size_; }
  const ElementType& type() const { return *type_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  // In elements.
  std::vector<int64_t> strides() const;

  void Close();

 private:
  std::shared_ptr<void> owner_;
  std::shared_ptr<Mapping> mapping_;
  const ElementType* type_;
  uint64_t offset_ = 0;
  uint64_t size_;
  std::vector<int64_t> shape_;
};

}  // namespace peercopy::python

#endif  // PEERCOPY_CLIENT_PYTHON_NATIVE_VIEW_H_
