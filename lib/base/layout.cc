#include "lib/base/layout.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/base/byte_range.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/base/units.h"
#include "utf8_validity.h"

namespace peercopy {
namespace {

using enum ElementType;

constexpr ElementTraits kElementTypes[] = {
    {kUint8, "uint8", 1, 1, "U8", "u1", "B"},
    {kUint16, "uint16", 2, 1, "U16", "u2", "H"},
    {kUint32, "uint32", 4, 1, "U32", "u4", "I"},
    {kUint64, "uint64", 8, 1, "U64", "u8", "L"},
    {kInt8, "int8", 1, 0, "I8", "i1", "b"},
    {kInt16, "int16", 2, 0, "I16", "i2", "h"},
    {kInt32, "int32", 4, 0, "I32", "i4", "i"},
    {kInt64, "int64", 8, 0, "I64", "i8", "l"},
    {kBool, "bool", 1, 6, "BOOL", "b1", "?"},
    {kFloat16, "float16", 2, 2, "F16", "f2", "e"},
    {kBfloat16, "bfloat16", 2, 4, "BF16"},
    {kFloat32, "float32", 4, 2, "F32", "f4", "f"},
    {kFloat64, "float64", 8, 2, "F64", "f8", "d"},
    {kComplex64, "complex64", 8, 5, "C64", "c8", "Zf"},
    {kComplex128, "complex128", 16, 5, "", "c16", "Zd"},
    {kFloat8E4m3fn, "float8_e4m3fn", 1, 10, "F8_E4M3"},
    {kFloat8E4m3fnuz, "float8_e4m3fnuz", 1, 11, "F8_E4M3FNUZ"},
    {kFloat8E5m2, "float8_e5m2", 1, 12, "F8_E5M2"},
    {kFloat8E5m2fnuz, "float8_e5m2fnuz", 1, 13, "F8_E5M2FNUZ"},
    {kFloat8E8m0fnu, "float8_e8m0fnu", 1, 14, "F8_E8M0"},
    {kFloat8E3m4, "float8_e3m4", 1, 7},
    {kFloat8E4m3, "float8_e4m3", 1, 8},
    {kFloat8E4m3b11fnuz, "float8_e4m3b11fnuz", 1, 9},
    {kFloat4E2m1fnX2, "float4_e2m1fn_x2", 1, 17, "F4"},
};

bool HasStrides(const Layout& layout, const Shape& wanted) {
  if (ElementCount(layout) == 0) return true;
  const Shape strides = StridesOf(layout);
  for (size_t i = 0; i < strides.size(); ++i) {
    if (layout.shape[i] != 1 && strides[i] != wanted[i]) return false;
  }
  return true;
}

absl::Status CheckTensor(const TensorInfo& tensor, uint64_t size) {
  ASSIGN_OR_RETURN(const uint64_t span, SpanOf(tensor.layout));
  RETURN_IF_ERROR(CheckRange({tensor.offset, span}, size).status());
  return CheckAligned(tensor.layout.type, tensor.offset);
}

}  // namespace

absl::Span<const ElementTraits> AllElementTypes() { return kElementTypes; }

const ElementTraits& TraitsOf(ElementType type) {
  return kElementTypes[static_cast<size_t>(type)];
}

std::string_view ElementTypeName(ElementType type) {
  return TraitsOf(type).name;
}

uint64_t ElementBytes(ElementType type) { return TraitsOf(type).bytes; }

absl::StatusOr<ElementType> ParseElementType(std::string_view name) {
  const auto* found =
      std::ranges::find(kElementTypes, name, &ElementTraits::name);
  if (found != std::end(kElementTypes)) return found->type;
  return Error(Reason::kInvalidRequest,
               "%s is not an element type; these are: %s", Quote(name),
               absl::StrJoin(kElementTypes, ", ",
                             [](std::string* out, const ElementTraits& type) {
                               out->append(type.name);
                             }));
}

Layout Layout::ColumnMajor(ElementType type, Shape shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.begin(), shape.end(), strides.begin(), uint64_t{1},
                      std::multiplies());
  return {type, std::move(shape), std::move(strides)};
}

absl::StatusOr<uint64_t> SpanOf(const Layout& layout) {
  const auto& [type, shape, strides] = layout;
  if (static_cast<size_t>(type) >= std::size(kElementTypes)) {
    return Error(Reason::kInvalidRequest, "%d is not an element type",
                 static_cast<int>(type));
  }
  if (shape.size() > kMaxDimensions) {
    return Error(Reason::kInvalidRequest,
                 "the shape has %d dimensions and the limit is %d",
                 shape.size(), kMaxDimensions);
  }
  if (!strides.empty() && strides.size() != shape.size()) {
    return Error(Reason::kInvalidRequest,
                 "there are %d strides for %d dimensions", strides.size(),
                 shape.size());
  }
  // Signed, as DLPack and NumPy count.
  int64_t dense = ElementBytes(type);
  int64_t span = dense;
  bool overflows = false;
  for (size_t i = 0; i < shape.size(); ++i) {
    const uint64_t length = std::max<uint64_t>(shape[i], 1);
    int64_t step = 0;
    overflows |=
        __builtin_mul_overflow(dense, length, &dense) ||
        (!strides.empty() &&
         (__builtin_mul_overflow(strides[i], ElementBytes(type), &step) ||
          __builtin_mul_overflow(step, length - 1, &step) ||
          __builtin_add_overflow(span, step, &span)));
  }
  if (overflows) {
    return Error(Reason::kInvalidRequest, "%s is too large for 63 bits",
                 FormatLayout(layout));
  }
  return ElementCount(layout) == 0 ? 0 : strides.empty() ? dense : span;
}

uint64_t ElementCount(const Layout& layout) {
  return std::reduce(layout.shape.begin(), layout.shape.end(), uint64_t{1},
                     std::multiplies());
}

Shape StridesOf(const Layout& layout) {
  if (!layout.strides.empty()) return layout.strides;
  Shape strides(layout.shape.size());
  std::exclusive_scan(layout.shape.rbegin(), layout.shape.rend(),
                      strides.rbegin(), uint64_t{1}, std::multiplies());
  return strides;
}

bool IsRowMajor(const Layout& layout) {
  return HasStrides(layout, StridesOf({layout.type, layout.shape}));
}

bool IsColumnMajor(const Layout& layout) {
  return HasStrides(layout,
                    Layout::ColumnMajor(layout.type, layout.shape).strides);
}

std::string FormatLayout(const Layout& layout) {
  return absl::StrCat(ElementTypeName(layout.type), "[",
                      absl::StrJoin(layout.shape, ","), "]",
                      layout.strides.empty() ? "" : " with strides ",
                      absl::StrJoin(layout.strides, ","));
}

absl::Status CheckSpan(const Layout& layout, uint64_t size) {
  ASSIGN_OR_RETURN(const uint64_t span, SpanOf(layout));
  if (span == size) return absl::OkStatus();
  return Error(Reason::kInvalidRequest, "%s takes %d bytes, not %d",
               FormatLayout(layout), span, size);
}

absl::Status CheckAligned(ElementType type, uint64_t offset) {
  if (offset % ElementBytes(type) == 0) return absl::OkStatus();
  return Error(Reason::kInvalidRequest,
               "offset %d is not a multiple of the %d bytes of a %s", offset,
               ElementBytes(type), ElementTypeName(type));
}

absl::Status CheckSet(const TensorSet& set, uint64_t size) {
  if (set.tensors.size() > kMaxTensors) {
    return Error(Reason::kInvalidRequest,
                 "the set has %d tensors and the limit is %d",
                 set.tensors.size(), kMaxTensors);
  }
  uint64_t text_bytes = 0;
  uint64_t longest = 0;
  bool utf8 = true;
  const auto count = [&](std::string_view text) {
    text_bytes += text.size();
    longest = std::max(longest, text.size());
    utf8 &= utf8_range::IsStructurallyValid(text);
  };
  absl::flat_hash_set<std::string_view> names;
  for (const TensorInfo& tensor : set.tensors) {
    if (!names.insert(tensor.name).second) {
      return Error(Reason::kInvalidRequest, "two tensors are named %s",
                   Quote(tensor.name));
    }
    if (const absl::Status status = CheckTensor(tensor, size); !status.ok()) {
      return Annotate(status, "tensor " + Quote(tensor.name));
    }
    count(tensor.name);
  }
  for (const auto& [key, value] : set.labels) {
    count(key);
    count(value);
  }
  if (!utf8) {
    return Error(Reason::kInvalidRequest,
                 "the set's names and labels must be UTF-8");
  }
  if (longest > kMaxLabelBytes) {
    return Error(Reason::kInvalidRequest,
                 "a name or label takes %s and the limit is %s",
                 FormatSize(longest), FormatSize(kMaxLabelBytes));
  }
  if (text_bytes <= kMaxSetTextBytes) return absl::OkStatus();
  return Error(Reason::kInvalidRequest,
               "the set's names and labels take %s and the limit is %s",
               FormatSize(text_bytes), FormatSize(kMaxSetTextBytes));
}

}  // namespace peercopy
