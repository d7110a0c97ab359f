#ifndef PEERCOPY_CLIENT_PYTHON_NATIVE_VIEW_H_
#define PEERCOPY_CLIENT_PYTHON_NATIVE_VIEW_H_

#include <dlpack/dlpack.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "client/python/native/calls.h"
#include "lib/base/layout.h"

namespace peercopy::python {

// Takes a name, torch.float32, numpy.float32 or numpy.dtype("float32").
ElementType TypeOf(nb::handle dtype);

inline DLDataType DlpackType(ElementType type) {
  const uint8_t lanes = type == ElementType::kFloat4E2m1fnX2 ? 2 : 1;
  return {TraitsOf(type).dlpack_code,
          static_cast<uint8_t>(8 * ElementBytes(type) / lanes), lanes};
}

// Python's Mapping: mapped memory as an array. Each array that is
// made from it keeps the memory mapped.
class View {
 public:
  // All of it, in its layout or as bytes. `owner` keeps an unnamed buffer from
  // being freed.
  View(Mapping mapping, std::shared_ptr<void> owner);

  // `offset` bytes further on, as other elements. One dimension may be -1.
  View As(nb::handle dtype, std::optional<std::vector<int64_t>> shape,
          uint64_t offset) const;

  View As(Layout layout, uint64_t offset) const;

  // These raise once it is closed.
  const Mapping& mapping() const;
  char* data() const { return static_cast<char*>(mapping().data()) + offset_; }

  uint64_t offset() const { return offset_; }
  uint64_t size() const { return size_; }
  const Layout& layout() const { return layout_; }

  void Close();

 private:
  std::shared_ptr<void> owner_;
  std::shared_ptr<Mapping> mapping_;
  uint64_t offset_ = 0;
  uint64_t size_;
  Layout layout_;
};

}  // namespace peercopy::python

#endif  // PEERCOPY_CLIENT_PYTHON_NATIVE_VIEW_H_
