#ifndef PEERCOPY_LIB_BASE_PEERCOPY_TENSORS_H_
#define PEERCOPY_LIB_BASE_PEERCOPY_TENSORS_H_

// What a buffer's bytes stand for. peercopy/v1/resources.proto describes the
// fields.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace peercopy {

// Records hold these numbers, so new types go at the end.
enum class ElementType : uint8_t {
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kBool,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
  kFloat8E4m3fn,
  kFloat8E4m3fnuz,
  kFloat8E5m2,
  kFloat8E5m2fnuz,
  kFloat8E8m0fnu,
  kFloat8E3m4,
  kFloat8E4m3,
  kFloat8E4m3b11fnuz,
  // Two numbers to a byte, as PyTorch has them.
  kFloat4E2m1fnX2,
};

// As NumPy and PyTorch spell it, such as "float32".
std::string_view ElementTypeName(ElementType type);
absl::StatusOr<ElementType> ParseElementType(std::string_view name);
uint64_t ElementBytes(ElementType type);

using Shape = std::vector<uint64_t>;

struct Layout {
  static Layout ColumnMajor(ElementType type, Shape shape);

  friend bool operator==(const Layout&, const Layout&) = default;

  ElementType type = ElementType::kUint8;
  // Empty for a scalar.
  Shape shape;
  // In elements. Empty means row-major without gaps.
  Shape strides;
};

// One of a set's views.
struct TensorInfo {
  friend bool operator==(const TensorInfo&, const TensorInfo&) = default;

  std::string name;
  uint64_t offset = 0;
  Layout layout;
};

using Labels = std::map<std::string, std::string>;

// Tensors in one buffer, which may share bytes.
struct TensorSet {
  friend bool operator==(const TensorSet&, const TensorSet&) = default;

  std::vector<TensorInfo> tensors;
  Labels labels;
};

inline constexpr uint64_t kMaxDimensions = 32;
inline constexpr uint64_t kMaxTensors = 1 << 18;
// Of one name or label, and of a set's together.
inline constexpr uint64_t kMaxLabelBytes = 1 << 20;
inline constexpr uint64_t kMaxSetTextBytes = 16 << 20;
// Where the client library starts each tensor of a set: as cudaMalloc does.
inline constexpr uint64_t kTensorAlignment = 256;

}  // namespace peercopy

#endif  // PEERCOPY_LIB_BASE_PEERCOPY_TENSORS_H_
