#ifndef PEERCOPY_CLIENT_FORMATS_TEXT_H_
#define PEERCOPY_CLIENT_FORMATS_TEXT_H_

// Text has one number or one row to a line.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/formats/formats.h"
#include "lib/base/units.h"
#include "peercopy/tensors.h"

namespace peercopy::formats {

inline constexpr uint64_t kMaxTextBytes = kGiB;

// Starts the comment that declares the type and shape.
inline constexpr std::string_view kDeclarationMark = "# peercopy ";
// Starts a comment with the bits of the next row's NaNs, in hexadecimal. NumPy
// cannot read a payload written in place, and a GPU's NaNs have one.
inline constexpr std::string_view kNanBitsMark = "# peercopy nan";

// How a row-major array is cut into lines.
inline uint64_t ColumnsOf(const Shape& shape) {
  return shape.size() < 2 ? 1 : shape.back();
}

struct TextArray {
  Layout layout;
  std::string bytes;
};

// `text` is as ReadTextFile gives it. `named_separator`, from SeparatorOfName,
// only settles doubts. `type` overrides a declared one.
absl::StatusOr<TextArray> ParseText(std::string_view text, char named_separator,
                                    std::optional<ElementType> type);

// `tensor` has passed CheckSet.
absl::StatusOr<OutputPiece> PlanText(const TensorInfo& tensor, char separator);

}  // namespace peercopy::formats

#endif  // PEERCOPY_CLIENT_FORMATS_TEXT_H_
