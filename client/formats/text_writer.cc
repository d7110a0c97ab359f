#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "client/formats/dense_piece.h"
#include "client/formats/framing.h"
#include "client/formats/numbers.h"
#include "client/formats/text.h"
#include "lib/base/layout.h"
#include "lib/base/status.h"

namespace peercopy::formats {
namespace {

class TextWriter {
 public:
  TextWriter(const Layout& layout, char separator, std::string_view bytes,
             Writer write)
      : layout_(layout),
        strides_(StridesOf(layout)),
        columns_(ColumnsOf(layout.shape)),
        separator_(separator),
        bytes_(bytes),
        write_(write) {}

  absl::Status WriteAll() {
    const uint64_t count = ElementCount(layout_);
    for (uint64_t first = 0; first < count; first += columns_) {
      const uint64_t row = PlaceOf(first);
      RETURN_IF_ERROR(WriteNanBits(row));
      for (uint64_t column = 0; column < columns_; ++column) {
        RETURN_IF_ERROR(MakeRoom());
        AppendNumber(layout_.type, BitsAt(row, column), text_);
        text_.push_back(column + 1 < columns_ ? separator_ : '\n');
      }
    }
    return write_(text_);
  }

 private:
  // Where the element is that comes at `index` in row-major order.
  uint64_t PlaceOf(uint64_t index) const {
    uint64_t place = 0;
    for (size_t axis = strides_.size(); axis-- > 0;) {
      place += index % layout_.shape[axis] * strides_[axis];
      index /= layout_.shape[axis];
    }
    return place;
  }

  uint64_t BitsAt(uint64_t row, uint64_t column) const {
    const uint64_t place = column == 0 ? row : row + column * strides_.back();
    const uint64_t size = ElementBytes(layout_.type);
    return FromLittleEndian(bytes_.substr(place * size, size));
  }

  absl::Status WriteNanBits(uint64_t row) {
    bool needed = false;
    for (uint64_t column = 0; column < columns_ && !needed; ++column) {
      needed = HasNanPayload(layout_.type, BitsAt(row, column));
    }
    if (!needed) return absl::OkStatus();
    text_.append(kNanBitsMark);
    for (uint64_t column = 0; column < columns_; ++column) {
      const uint64_t bits = BitsAt(row, column);
      if (!IsNan(layout_.type, bits)) continue;
      RETURN_IF_ERROR(MakeRoom());
      absl::StrAppend(&text_, " ", absl::Hex(bits));
    }
    text_.push_back('\n');
    return absl::OkStatus();
  }

  absl::Status MakeRoom() {
    if (text_.size() < kMiB) return absl::OkStatus();
    RETURN_IF_ERROR(write_(text_));
    text_.clear();
    return absl::OkStatus();
  }

  const Layout& layout_;
  const Shape strides_;
  const uint64_t columns_;
  const char separator_;
  const std::string_view bytes_;
  const Writer write_;
  std::string text_;
};

}  // namespace

absl::StatusOr<OutputPiece> PlanText(const TensorInfo& tensor, char separator) {
  const Layout& layout = tensor.layout;
  RETURN_IF_ERROR(CheckTextType(layout.type));
  OutputPiece piece{
      .header = absl::StrCat(kDeclarationMark,
                             FormatLayout({layout.type, layout.shape}), "\n"),
      .range = RangeOf(tensor)};
  if (piece.range.empty()) return piece;
  piece.convert = [layout, separator](std::string_view bytes, Writer write) {
    return TextWriter(layout, separator, bytes, write).WriteAll();
  };
  return piece;
}

}  // namespace peercopy::formats
