#include <algorithm>
#include <bit>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/formats/framing.h"
#include "client/formats/numbers.h"
#include "client/formats/text.h"
#include "client/formats/text_cells.h"
#include "lib/base/layout.h"
#include "lib/base/names.h"
#include "lib/base/status.h"

namespace peercopy::formats {
namespace {

using enum Reason;

constexpr std::string_view kDeclare =
    "start the file with a line like \"# peercopy float64[ROWS,COLUMNS]\"";

bool AllDigits(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit);
}

std::string_view WithoutSign(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of("+-"), text.size()));
}

// Whether `mark` may set off thousands, as in "1,234".
bool MayBeGrouped(std::string_view number, char mark) {
  number = WithoutSign(number);
  const size_t place = number.find(mark);
  return place <= 3 && number.size() == place + 4 && number[0] != '0' &&
         AllDigits(number.substr(0, place)) &&
         AllDigits(number.substr(place + 1));
}

// Whether `row` is like "1,5" or "1,234.5".
bool MayBeOneNumber(std::string_view row) {
  const std::pair<std::string_view, std::string_view> halves =
      absl::StrSplit(row, absl::MaxSplits(',', 1));
  const auto [whole, rest] = halves;
  return AllDigits(WithoutSign(whole)) && AllDigits(rest.substr(0, 1)) &&
         !absl::StrContains(rest, ',') &&
         (!absl::StrContains(rest, '.') || rest.find('.') == 3);
}

absl::Status AtLine(const absl::Status& status, uint64_t line) {
  return Annotate(status, absl::StrCat("line ", line));
}

// Something in the file that has two readings, until a later line rules one
// out.
struct Doubt {
  void Note(uint64_t at, std::string_view text, bool doubtful) {
    if (line == 0) {
      line = at;
      first = text;
    }
    settled |= !doubtful;
  }
  bool Remains() const { return line > 0 && !settled; }

  uint64_t line = 0;
  std::string_view first;
  bool settled = false;
};

class TextReader {
 public:
  TextReader(char named_separator, std::optional<ElementType> type)
      : named_separator_(named_separator), type_(type) {}

  absl::StatusOr<TextArray> Read(std::string_view text) && {
    for (const std::string_view line : absl::StrSplit(text, '\n')) {
      ++line_;
      if (const absl::Status read = ReadLine(line); !read.ok()) {
        return AtLine(read, line_);
      }
    }
    RETURN_IF_ERROR(CheckDoubts());
    ASSIGN_OR_RETURN(Shape shape, FinalShape());
    TextArray array{{Type(), std::move(shape)}, std::move(bytes_)};
    RETURN_IF_ERROR(SpanOf(array.layout).status());
    return array;
  }

 private:
  ElementType Type() const { return type_.value_or(ElementType::kFloat64); }

  absl::Status ReadLine(std::string_view line) {
    if (absl::ConsumePrefix(&line, kNanBitsMark)) return ReadNanBits(line);
    if (absl::ConsumePrefix(&line, kDeclarationMark)) return Declare(line);
    const std::string_view row = WithoutComment(line);
    if (absl::StripAsciiWhitespace(row).empty()) return absl::OkStatus();
    if (row.find_first_not_of(",; \t") == std::string_view::npos) {
      // Spreadsheets end with these, but pandas writes a row of NaNs so.
      if (rows_ > 0) empty_row_ = line_;
      return absl::OkStatus();
    }
    if (empty_row_ > 0) {
      return Error(kInvalidRequest,
                   "it follows a row of empty cells, on line %d; remove that "
                   "or write nan in it",
                   empty_row_);
    }
    if (rows_ == 0) {
      // A hint for Excel.
      if (row.size() == 5 && row.starts_with("sep=")) return absl::OkStatus();
      separator_ = SeparatorOfRow(row, named_separator_);
    }
    return ReadRow(row);
  }

  absl::Status ReadRow(std::string_view row) {
    SplitRow(row, separator_, cells_);
    const bool has_tabs = absl::StrContains(row, '\t');
    for (size_t i = 0; i < cells_.size(); ++i) {
      absl::Status read = ReadCell(cells_[i], has_tabs);
      if (read.ok() && i > 0) read = CheckApart(cells_[i - 1], cells_[i]);
      if (read.ok()) continue;
      return Error(kInvalidRequest, "%s %s", Quote(cells_[i].text),
                   read.message());
    }
    nan_bits_.clear();
    if (rows_++ == 0) columns_ = cells_.size();
    if (cells_.size() != columns_) {
      return Error(kInvalidRequest,
                   "it has %d values and the rows above have %d", cells_.size(),
                   columns_);
    }
    if (separator_ == ',' && named_separator_ != ',') {
      const std::string_view pair = absl::StripAsciiWhitespace(row);
      comma_pairs_.Note(line_, pair, MayBeOneNumber(pair));
    }
    return absl::OkStatus();
  }

  // An error's message is to follow the cell.
  absl::Status ReadCell(const Cell& cell, bool has_tabs) {
    std::string_view text = cell.text;
    if (text.empty()) {
      return Error(kInvalidRequest, "is an empty cell; write a number or nan");
    }
    std::string with_point;
    if (absl::StrContains(text, ',')) {
      // Among spaces, it may as well be a stray separator.
      const bool enclosed = separator_ != ' ' || cell.quoted || has_tabs;
      if (!enclosed || text.ends_with(',') || absl::StrContains(text, '.') ||
          std::ranges::count(text, ',') > 1) {
        return Error(kInvalidRequest,
                     "has a comma; write decimal points, no thousands "
                     "separators, and one kind of separator between columns");
      }
      commas_.Note(line_, text, MayBeGrouped(text, ','));
      text = with_point = absl::StrReplaceAll(text, {{",", "."}});
    } else if (absl::StrContains(text, '.')) {
      // Semicolons come from the countries that write 1.234,5.
      points_.Note(line_, text, separator_ == ';' && MayBeGrouped(text, '.'));
    }
    const absl::StatusOr<uint64_t> parsed = ParseNumber(Type(), text);
    if (!parsed.ok()) return Explain(parsed.status(), text);
    uint64_t bits = *parsed;
    if (!type_) RETURN_IF_ERROR(CheckExact(text, bits));
    if (!nan_bits_.empty() && IsNan(Type(), bits)) {
      bits = nan_bits_.front();
      nan_bits_.pop_front();
    }
    bytes_.append(ToLittleEndian(bits, ElementBytes(Type())));
    return absl::OkStatus();
  }

  absl::Status Explain(const absl::Status& status,
                       std::string_view text) const {
    std::string_view advice;
    if (ParseNumber(ElementType::kFloat64, text).ok()) return status;
    if (ParseNumber(ElementType::kBool, text).ok()) {
      advice = "; give the type bool";
    } else if (absl::ascii_isdigit(text.front())) {
      if (text.find_first_of(" \t;'") == std::string_view::npos) return status;
      advice =
          "; write no thousands separators, and one kind of separator between "
          "columns";
    } else if (rows_ == 0) {
      advice = "; if the line is a heading, start it with #";
    }
    return Reword(status, absl::StrCat(status.message(), advice));
  }

  // Nobody asked for float64, so it must not round a long integer.
  static absl::Status CheckExact(std::string_view text, uint64_t bits) {
    const std::string_view digits = WithoutSign(text);
    if (digits.size() < 16 || !AllDigits(digits) ||
        digits.ends_with(WithoutSign(
            absl::StrFormat("%.0f", std::bit_cast<double>(bits))))) {
      return absl::OkStatus();
    }
    return Error(kInvalidRequest,
                 "is not exact as a float64; give the type int64 or uint64, or "
                 "float64 to round it");
  }

  // "1,000", "1 000" and "2,05" are likelier one number than two.
  absl::Status CheckApart(const Cell& before, const Cell& cell) const {
    const std::string_view text = cell.text;
    const bool touches =
        before.text.data() + before.text.size() + 1 == text.data();
    if (declared_ || !touches || text.size() < 2 || text[0] != '0' ||
        !absl::ascii_isdigit(text[1]) || !AllDigits(WithoutSign(before.text))) {
      return absl::OkStatus();
    }
    const char between = *(text.data() - 1);
    const bool group = text.substr(0, text.find('.')).size() == 3;
    if (between != ',' && !(between == ' ' && group)) return absl::OkStatus();
    return Error(kInvalidRequest,
                 "may be the rest of the number %s; write decimal points and "
                 "no thousands separators, or if it is a column, %s",
                 Quote(before.text), kDeclare);
  }

  // Reads "float32[2,3]". Anything else is an ordinary comment.
  absl::Status Declare(std::string_view text) {
    const size_t open = text.find('[');
    const size_t close = text.find(']');
    const std::string_view name = text.substr(0, open);
    if (close == std::string_view::npos || open > close ||
        absl::StrContains(name, ' ')) {
      return absl::OkStatus();
    }
    if (declared_ || rows_ > 0) {
      return Error(kInvalidRequest,
                   "the type and shape may be declared once, before the rows");
    }
    Layout& layout = declared_.emplace();
    ASSIGN_OR_RETURN(layout.type, ParseElementType(name));
    for (const std::string_view length : absl::StrSplit(
             text.substr(open + 1, close - open - 1), ',', absl::SkipEmpty())) {
      if (absl::SimpleAtoi(length, &layout.shape.emplace_back())) continue;
      return Error(kInvalidRequest, "%s is not a length", Quote(length));
    }
    RETURN_IF_ERROR(SpanOf(layout).status());
    if (!type_) type_ = layout.type;
    return CheckTextType(*type_);
  }

  absl::Status ReadNanBits(std::string_view text) {
    if (!declared_ || declared_->type != type_) return absl::OkStatus();
    for (const std::string_view word :
         absl::StrSplit(text, absl::ByAnyChar(",; \t"), absl::SkipEmpty())) {
      uint64_t& bits = nan_bits_.emplace_back();
      if (absl::SimpleHexAtoi(word, &bits) && IsNan(Type(), bits)) continue;
      return Error(kInvalidRequest, "%s is not the bits of a NaN", Quote(word));
    }
    return absl::OkStatus();
  }

  absl::Status CheckDoubts() const {
    const auto refuse = [](const Doubt& doubt, std::string_view cause) {
      return AtLine(Error(kInvalidRequest, "%s %s", Quote(doubt.first), cause),
                    doubt.line);
    };
    if (commas_.line > 0 && points_.line > 0) {
      return refuse(
          commas_,
          absl::StrFormat(
              "has a comma and %s on line %d has a point; write decimal points "
              "and no thousands separators",
              Quote(points_.first), points_.line));
    }
    if (commas_.Remains()) {
      return refuse(commas_,
                    "has a decimal comma or a thousands separator; write "
                    "decimal points and no thousands separators");
    }
    if (declared_) return absl::OkStatus();
    if (points_.Remains()) {
      return refuse(
          points_,
          absl::StrCat(
              "has a decimal point or a thousands separator; remove thousands "
              "separators, or if it is a point, ",
              kDeclare));
    }
    if (comma_pairs_.Remains()) {
      return refuse(comma_pairs_,
                    "may be one number or two; write decimal points and no "
                    "thousands separators, or name the file .csv if it has two "
                    "columns");
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Shape> FinalShape() const {
    if (!declared_) {
      if (rows_ == 0) return Error(kInvalidRequest, "it has no numbers");
      return columns_ == 1 ? Shape{rows_} : Shape{rows_, columns_};
    }
    if (rows_ * columns_ == ElementCount(*declared_) &&
        (rows_ == 0 || columns_ == ColumnsOf(declared_->shape))) {
      return declared_->shape;
    }
    return Error(
        kInvalidRequest,
        "it declares %s but has %d rows of %d; it is truncated, or its "
        "\"# peercopy\" line is out of date",
        FormatLayout(*declared_), rows_, columns_);
  }

  const char named_separator_;
  // As given, or else as declared.
  std::optional<ElementType> type_;
  std::optional<Layout> declared_;
  // The first row's, so that "1,5" under "1;2" is not two numbers.
  char separator_ = ' ';
  uint64_t line_ = 0;
  uint64_t empty_row_ = 0;
  uint64_t rows_ = 0;
  uint64_t columns_ = 0;
  // Whether these marks are decimal or set off thousands.
  Doubt commas_;
  Doubt points_;
  // Whether rows like "1,5" are two columns.
  Doubt comma_pairs_;
  std::vector<Cell> cells_;
  std::deque<uint64_t> nan_bits_;
  std::string bytes_;
};

}  // namespace

absl::StatusOr<TextArray> ParseText(std::string_view text, char named_separator,
                                    std::optional<ElementType> type) {
  if (type) RETURN_IF_ERROR(CheckTextType(*type));
  return TextReader(named_separator, type).Read(text);
}

}  // namespace peercopy::formats
