#include "client/formats/npy.h"

#include <charconv>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "client/formats/dense_piece.h"
#include "client/formats/framing.h"
#include "lib/base/layout.h"
#include "lib/base/names.h"
#include "lib/base/status.h"

namespace peercopy::formats {
namespace {

using enum Reason;

// The magic string and the two bytes of the version.
constexpr uint64_t kLengthOffset = kNpyMagic.size() + 2;

struct Fields {
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
};

// Reads as much of Python as a header uses.
class DictionaryParser {
 public:
  explicit DictionaryParser(std::string_view text) : rest_(text) {}

  absl::StatusOr<Fields> Parse() {
    Fields fields;
    RETURN_IF_ERROR(Expect("{"));
    RETURN_IF_ERROR(Items("}", [&] { return Field(fields); }));
    if (!absl::StripAsciiWhitespace(rest_).empty()) return Malformed("its end");
    if (fields.descr && fields.fortran_order && fields.shape) return fields;
    return Error(kInvalidRequest,
                 "its header needs 'descr', 'fortran_order' and 'shape'");
  }

 private:
  absl::Status Field(Fields& fields) {
    ASSIGN_OR_RETURN(const std::string_view key, String());
    RETURN_IF_ERROR(Expect(":"));
    if (key == "descr" && !fields.descr) {
      if (Take("[")) {
        return Error(kInvalidRequest,
                     "it has a structured dtype; save each field by itself");
      }
      ASSIGN_OR_RETURN(fields.descr, String());
      return absl::OkStatus();
    }
    if (key == "fortran_order" && !fields.fortran_order) {
      fields.fortran_order = Take("True");
      return *fields.fortran_order ? absl::OkStatus() : Expect("False");
    }
    if (key == "shape" && !fields.shape) {
      Shape& shape = fields.shape.emplace();
      RETURN_IF_ERROR(Expect("("));
      return Items(")", [&] { return Length(shape.emplace_back()); });
    }
    return Error(kInvalidRequest,
                 "its header has the unknown or repeated key %s", Quote(key));
  }

  absl::Status Items(std::string_view closer,
                     absl::FunctionRef<absl::Status()> item) {
    while (!Take(closer)) {
      RETURN_IF_ERROR(item());
      if (!Take(",")) return Expect(closer);
    }
    return absl::OkStatus();
  }

  absl::Status Length(uint64_t& length) {
    const auto [end, error] =
        std::from_chars(rest_.data(), rest_.data() + rest_.size(), length);
    if (error != std::errc()) return Malformed("a length from 0 to 2^64 - 1");
    rest_.remove_prefix(end - rest_.data());
    Take("L");  // Python 2's long.
    return absl::OkStatus();
  }

  absl::StatusOr<std::string_view> String() {
    Take("u");  // Python 2's unicode.
    const size_t end = Take("'")    ? rest_.find('\'')
                       : Take("\"") ? rest_.find('"')
                                    : std::string_view::npos;
    if (end == std::string_view::npos) return Malformed("a string");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  bool Take(std::string_view token) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return absl::ConsumePrefix(&rest_, token);
  }

  absl::Status Expect(std::string_view token) {
    return Take(token) ? absl::OkStatus() : Malformed(Quote(token));
  }

  absl::Status Malformed(std::string_view wanted) const {
    return Error(kInvalidRequest, "its header is malformed: expected %s at %s",
                 wanted,
                 Quote(absl::StripAsciiWhitespace(rest_).substr(0, 20)));
  }

  std::string_view rest_;
};

absl::StatusOr<ElementType> ParseDescr(std::string_view descr) {
  const bool has_order = descr.find_first_of("<>|=") == 0;
  const std::string_view code = descr.substr(has_order ? 1 : 0);
  for (const ElementTraits& traits : AllElementTypes()) {
    if (!code.empty() && traits.numpy == code) return traits.type;
  }
  constexpr std::pair<std::string_view, std::string_view> kKinds[] = {
      {"O", "pickled Python objects"},
      {"SU", "strings"},
      {"Mm", "dates or durations"},
      {"V", "raw bytes, as NumPy saves bfloat16 and float8; use .safetensors"},
      {"fc", "floats of a size that GPUs lack"},
  };
  for (const auto& [letters, kind] : kKinds) {
    if (code.find_first_of(letters) != 0) continue;
    return Error(kInvalidRequest, "its dtype %s is not supported: it holds %s",
                 Quote(descr), kind);
  }
  return Error(kInvalidRequest, "its dtype %s is unknown", Quote(descr));
}

// Where the dictionary is.
absl::StatusOr<ByteRange> ParsePreamble(std::string_view start,
                                        uint64_t file_size) {
  if (!kNpyMagic.starts_with(start.substr(0, kNpyMagic.size()))) {
    return Error(kInvalidRequest, "it does not start as an .npy file does");
  }
  RETURN_IF_ERROR(CheckHeaderFits(kLengthOffset, file_size));
  const uint8_t major = start[kLengthOffset - 2];
  const uint8_t minor = start[kLengthOffset - 1];
  if (major < 1 || major > 3 || minor != 0) {
    return Error(
        kInvalidRequest,
        "it is .npy version %d.%d, and only 1.0, 2.0 and 3.0 are known", major,
        minor);
  }
  const uint64_t length_bytes = major == 1 ? 2 : 4;
  const uint64_t begin = kLengthOffset + length_bytes;
  RETURN_IF_ERROR(CheckHeaderFits(begin, file_size));
  const uint64_t end =
      begin + FromLittleEndian(start.substr(kLengthOffset, length_bytes));
  RETURN_IF_ERROR(CheckHeaderFits(end, file_size));
  if (end <= kMaxNpyHeaderBytes) return ByteRange{begin, end};
  return Error(kInvalidRequest, "its header has %d bytes and the limit is %s",
               end, FormatSize(kMaxNpyHeaderBytes));
}

}  // namespace

absl::StatusOr<NpyHeader> ParseNpy(std::string_view start, uint64_t file_size) {
  ASSIGN_OR_RETURN(const ByteRange text, ParsePreamble(start, file_size));
  ASSIGN_OR_RETURN(
      const Fields fields,
      DictionaryParser(start.substr(text.begin, text.size())).Parse());
  ASSIGN_OR_RETURN(const ElementType type, ParseDescr(*fields.descr));
  NpyHeader header{.layout = {type, *fields.shape}, .data_offset = text.end};
  ASSIGN_OR_RETURN(const uint64_t size, SpanOf(header.layout));
  RETURN_IF_ERROR(CheckDataSize(size, file_size - text.end));
  if (*fields.fortran_order && fields.shape->size() > 1) {
    header.layout = Layout::ColumnMajor(type, *fields.shape);
  }
  if (fields.descr->starts_with('>')) {
    const bool complex = TraitsOf(type).numpy.starts_with('c');
    header.swap_bytes = ElementBytes(type) / (complex ? 2 : 1);
  }
  return header;
}

absl::StatusOr<OutputPiece> PlanNpy(const TensorInfo& tensor) {
  const Layout& layout = tensor.layout;
  const ElementTraits& traits = TraitsOf(layout.type);
  if (traits.numpy.empty()) {
    return Error(kInvalidRequest, "NumPy has no %s; %s", traits.name,
                 traits.safetensors.empty() ? "`get` saves its raw bytes"
                                            : "save it as .safetensors");
  }
  const bool fortran_order = IsColumnMajor(layout) && !IsRowMajor(layout);
  std::string text = absl::StrFormat(
      "{'descr': '%c%s', 'fortran_order': %s, 'shape': (%s%s), }",
      traits.bytes == 1 ? '|' : '<', traits.numpy,
      fortran_order ? "True" : "False", absl::StrJoin(layout.shape, ", "),
      layout.shape.size() == 1 ? "," : "");
  // Version 1.0 has 2 bytes of length, and the data starts at a multiple of 64.
  constexpr uint64_t kBegin = kLengthOffset + 2;
  text.resize(RoundUp(kBegin + text.size() + 1, 64) - kBegin, ' ');
  text.back() = '\n';
  OutputPiece piece = fortran_order ? OutputPiece{.range = RangeOf(tensor)}
                                    : DensePiece(tensor);
  piece.header = absl::StrCat(kNpyMagic, std::string_view("\1\0", 2),
                              ToLittleEndian(text.size(), 2), text);
  return piece;
}

}  // namespace peercopy::formats
