#ifndef PEERCOPY_LIB_BASE_LAYOUT_H_
#define PEERCOPY_LIB_BASE_LAYOUT_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "peercopy/tensors.h"

namespace peercopy {

struct ElementTraits {
  ElementType type;
  std::string_view name;
  uint8_t bytes;
  // Its DLDataTypeCode.
  uint8_t dlpack_code;
  // These are empty where the format lacks it. The last is the struct module's.
  std::string_view safetensors;
  std::string_view numpy;
  const char* python_format;
};

// In the enum's order.
absl::Span<const ElementTraits> AllElementTypes();
const ElementTraits& TraitsOf(ElementType type);

// How many bytes there are from the first element to the end of the last.
// Refuses a layout that is malformed or overflows.
absl::StatusOr<uint64_t> SpanOf(const Layout& layout);

// The rest are for layouts that have passed that.
uint64_t ElementCount(const Layout& layout);
// Those given, or else the row-major ones.
Shape StridesOf(const Layout& layout);
// Whether the elements lie without gaps in that order. A vector's do in both.
bool IsRowMajor(const Layout& layout);
bool IsColumnMajor(const Layout& layout);
// Such as "float32[2,3]", with any strides after it.
std::string FormatLayout(const Layout& layout);

// Checks that the layout covers exactly `size` bytes.
absl::Status CheckSpan(const Layout& layout, uint64_t size);
// A GPU faults on a misaligned element.
absl::Status CheckAligned(ElementType type, uint64_t offset);

// Checks the limits, the names, and that each tensor lies aligned within `size`
// bytes.
absl::Status CheckSet(const TensorSet& set, uint64_t size);

}  // namespace peercopy

#endif  // PEERCOPY_LIB_BASE_LAYOUT_H_
