#include "client/formats/numbers.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <optional>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/charconv.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "lib/base/layout.h"
#include "lib/base/status.h"

namespace peercopy::formats {
namespace {

using enum ElementType;

// An IEEE 754 binary format.
struct FloatFormat {
  uint64_t Sign() const {
    return uint64_t{1} << (exponent_bits + fraction_bits);
  }
  uint64_t Infinity() const { return Sign() - (uint64_t{1} << fraction_bits); }
  uint64_t Nan() const {
    return Infinity() | uint64_t{1} << (fraction_bits - 1);
  }
  uint64_t Magnitude(uint64_t bits) const { return bits & (Sign() - 1); }
  int LeastExponent() const { return 2 - (1 << (exponent_bits - 1)); }

  // These two are for the 16-bit formats, and take finite magnitudes. Going
  // through float would round twice.
  uint64_t Encode(double value) const {
    const int exponent = std::max(std::ilogb(value), LeastExponent());
    const uint64_t steps =
        std::llrint(std::ldexp(value, fraction_bits - exponent));
    return (static_cast<uint64_t>(exponent - LeastExponent())
            << fraction_bits) +
           steps;
  }
  double Decode(uint64_t bits) const {
    const uint64_t binade = std::max<uint64_t>(bits >> fraction_bits, 1) - 1;
    return std::ldexp(
        bits - (binade << fraction_bits),
        static_cast<int>(binade) + LeastExponent() - fraction_bits);
  }

  int exponent_bits;
  int fraction_bits;
};

std::optional<FloatFormat> FloatFormatOf(ElementType type) {
  if (type == kFloat64) return FloatFormat{11, 52};
  if (type == kFloat32) return FloatFormat{8, 23};
  if (type == kFloat16) return FloatFormat{5, 10};
  if (type == kBfloat16) return FloatFormat{8, 7};
  return std::nullopt;
}

bool IsSigned(ElementType type) { return type >= kInt8 && type <= kInt64; }

absl::Status NotANumber() {
  return Error(Reason::kInvalidRequest, "is not a number");
}

absl::Status OutOfRange(ElementType type) {
  return Error(Reason::kInvalidRequest, "is out of range for %s",
               ElementTypeName(type));
}

// `text` has no sign. What is too small becomes 0.
template <typename Float>
absl::StatusOr<uint64_t> ParseMagnitude(ElementType type,
                                        const FloatFormat& format,
                                        std::string_view text) {
  Float value = 0;
  const char* const begin = text.data();
  const char* const end = begin + text.size();
  const auto [stop, error] = absl::from_chars(begin, end, value);
  if (stop != end || error == std::errc::invalid_argument ||
      std::signbit(value)) {
    return NotANumber();
  }
  if (error != std::errc() && value > 1) return OutOfRange(type);
  if (std::isnan(value)) return format.Nan();
  if (std::isinf(value)) return format.Infinity();
  if constexpr (sizeof(Float) == 4) {
    return std::bit_cast<uint32_t>(value);
  } else {
    if (type == kFloat64) return std::bit_cast<uint64_t>(value);
    const uint64_t bits = format.Encode(value);
    if (bits >= format.Infinity()) return OutOfRange(type);
    return bits;
  }
}

// Works on the digits, since a double cannot hold every 64-bit integer. `text`
// has no sign.
absl::StatusOr<uint64_t> ParseWhole(ElementType type, std::string_view text) {
  const size_t mark = std::min(text.find_first_of("eE"), text.size());
  int32_t written_exponent = 0;
  if (mark < text.size() &&
      !absl::SimpleAtoi(text.substr(mark + 1), &written_exponent)) {
    return NotANumber();
  }
  int64_t exponent = written_exponent;
  std::string digits(text.substr(0, mark));
  if (const size_t point = digits.find('.'); point != std::string::npos) {
    digits.erase(point, 1);
    exponent -= static_cast<int64_t>(digits.size() - point);
  }
  if (digits.empty() || !std::ranges::all_of(digits, absl::ascii_isdigit)) {
    return Error(Reason::kInvalidRequest, "is not a number that %s can hold",
                 ElementTypeName(type));
  }
  for (; digits.ends_with('0'); ++exponent) digits.pop_back();
  if (digits.empty()) return 0;
  if (exponent < 0) {
    return Error(Reason::kInvalidRequest, "is not a whole number, as %s needs",
                 ElementTypeName(type));
  }
  uint64_t value = 0;
  if (!absl::SimpleAtoi(digits, &value)) return OutOfRange(type);
  for (; exponent > 0; --exponent) {
    if (__builtin_mul_overflow(value, 10, &value)) return OutOfRange(type);
  }
  return value;
}

absl::StatusOr<uint64_t> ParseInteger(ElementType type, bool negative,
                                      std::string_view text) {
  ASSIGN_OR_RETURN(const uint64_t magnitude, ParseWhole(type, text));
  const uint64_t ones = ~uint64_t{0} >> (64 - 8 * ElementBytes(type));
  uint64_t most = type == kBool ? 1 : ones;
  if (IsSigned(type)) {
    most = ones / 2 + (negative ? 1 : 0);
  } else if (negative) {
    most = 0;
  }
  if (magnitude > most) return OutOfRange(type);
  return negative ? -magnitude & ones : magnitude;
}

template <typename Number>
void AppendShortest(Number number, std::string& out) {
  char text[32];
  out.append(text, std::to_chars(text, std::end(text), number).ptr);
}

// The number with the fewest digits that rounds to these 16 bits.
double Simplest(const FloatFormat& format, uint64_t bits) {
  const double value = format.Decode(bits);
  // Above a power of two there is more room than below it.
  const double above = value + std::ldexp(value, -format.fraction_bits - 3);
  for (int precision = 0;; ++precision) {
    for (const double aim : {value, above}) {
      char text[32];
      const char* end = std::to_chars(text, std::end(text), aim,
                                      std::chars_format::scientific, precision)
                            .ptr;
      double rounded = 0;
      absl::from_chars(text, end, rounded);
      if (format.Encode(rounded) == bits) return rounded;
    }
  }
}

}  // namespace

absl::Status CheckTextType(ElementType type) {
  if (type <= kBool || FloatFormatOf(type)) return absl::OkStatus();
  return Error(Reason::kInvalidRequest,
               "text holds bool, integers, float16, bfloat16, float32 and "
               "float64; use %s for %s",
               TraitsOf(type).numpy.empty() ? ".safetensors" : ".npy",
               ElementTypeName(type));
}

absl::StatusOr<uint64_t> ParseNumber(ElementType type, std::string_view text) {
  if (type == kBool && absl::EqualsIgnoreCase(text, "true")) return 1;
  if (type == kBool && absl::EqualsIgnoreCase(text, "false")) return 0;
  const bool negative =
      absl::ConsumePrefix(&text, "-") || absl::ConsumePrefix(&text, "\u2212");
  if (!negative) absl::ConsumePrefix(&text, "+");
  const std::optional<FloatFormat> format = FloatFormatOf(type);
  if (!format) return ParseInteger(type, negative, text);
  ASSIGN_OR_RETURN(const uint64_t magnitude,
                   type == kFloat32
                       ? ParseMagnitude<float>(type, *format, text)
                       : ParseMagnitude<double>(type, *format, text));
  return negative ? magnitude | format->Sign() : magnitude;
}

void AppendNumber(ElementType type, uint64_t bits, std::string& out) {
  const std::optional<FloatFormat> format = FloatFormatOf(type);
  if (IsSigned(type)) {
    const uint64_t unused = 64 - 8 * ElementBytes(type);
    return AppendShortest(static_cast<int64_t>(bits << unused) >> unused, out);
  }
  if (type == kBool) return out.push_back(bits == 0 ? '0' : '1');
  if (!format) return AppendShortest(bits, out);
  const uint64_t magnitude = format->Magnitude(bits);
  if (magnitude != bits) out.push_back('-');
  if (magnitude >= format->Infinity()) {
    out.append(magnitude == format->Infinity() ? "inf" : "nan");
  } else if (type == kFloat64) {
    AppendShortest(std::bit_cast<double>(magnitude), out);
  } else if (type == kFloat32) {
    AppendShortest(std::bit_cast<float>(static_cast<uint32_t>(magnitude)), out);
  } else {
    AppendShortest(Simplest(*format, magnitude), out);
  }
}

bool IsNan(ElementType type, uint64_t bits) {
  const std::optional<FloatFormat> format = FloatFormatOf(type);
  return format && format->Magnitude(bits) > format->Infinity();
}

bool HasNanPayload(ElementType type, uint64_t bits) {
  const std::optional<FloatFormat> format = FloatFormatOf(type);
  return IsNan(type, bits) && format->Magnitude(bits) != format->Nan();
}

}  // namespace peercopy::formats
