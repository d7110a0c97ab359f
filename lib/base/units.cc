#include "lib/base/units.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <optional>

#include "absl/numeric/int128.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "lib/base/names.h"
#include "lib/base/status.h"

namespace peercopy {
namespace {

constexpr std::string_view kPrefixes = "kmgtp";
// With more, the fraction times the largest unit could overflow 128 bits.
constexpr size_t kMaxDecimals = 20;

std::optional<uint64_t> UnitBytes(std::string_view unit) {
  if (unit.empty() || unit == "b" || unit == "byte" || unit == "bytes") {
    return 1;
  }
  const size_t index = kPrefixes.find(unit.front());
  if (index == std::string_view::npos) return std::nullopt;
  unit.remove_prefix(1);
  const bool decimal = unit == "b";
  if (!decimal && !unit.empty() && unit != "i" && unit != "ib") {
    return std::nullopt;
  }
  uint64_t bytes = 1;
  for (size_t i = 0; i <= index; ++i) bytes *= decimal ? 1000 : 1024;
  return bytes;
}

std::string_view ConsumeDigits(std::string_view& text) {
  const std::string_view digits =
      text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

}  // namespace

absl::StatusOr<uint64_t> ParseSize(std::string_view text) {
  const auto refuse = [text](std::string_view cause) {
    return Error(Reason::kInvalidRequest, "%s is not a size: %s", Quote(text),
                 cause);
  };
  constexpr std::string_view kTooLarge = "it does not fit in 64 bits";
  // Documents put no-break spaces between a number and its unit.
  const std::string plain = absl::AsciiStrToLower(
      absl::StrReplaceAll(text, {{"\u00a0", " "}, {"\u202f", " "}, {"_", ""}}));
  std::string_view rest = absl::StripAsciiWhitespace(plain);
  if (absl::StartsWith(rest, "-")) return refuse("it is negative");
  if (absl::StrContains(rest, ',')) {
    return refuse("a comma is ambiguous; write 1500 or 1.5");
  }
  uint64_t whole = 0;
  if (absl::StartsWith(rest, "0x")) {
    if (absl::SimpleHexAtoi(rest, &whole)) return whole;
    return refuse("it is not a 64-bit hexadecimal number");
  }

  const std::string_view digits = ConsumeDigits(rest);
  const std::string_view decimals =
      absl::ConsumePrefix(&rest, ".") ? ConsumeDigits(rest) : "";
  const std::optional<uint64_t> unit =
      UnitBytes(absl::StripLeadingAsciiWhitespace(rest));
  if ((digits.empty() && decimals.empty()) || !unit) {
    return refuse("write a number and a unit, such as 4096, 64M or 1.5GiB");
  }
  if (!digits.empty() && !absl::SimpleAtoi(digits, &whole)) {
    return refuse(kTooLarge);
  }
  absl::uint128 numerator = 0;
  absl::uint128 denominator = 1;
  for (const char digit : decimals.substr(0, kMaxDecimals)) {
    numerator = numerator * 10 + (digit - '0');
    denominator *= 10;
  }
  if (*unit == 1 && numerator != 0) return refuse("bytes come whole");
  const absl::uint128 bytes =
      absl::uint128{whole} * *unit +
      (numerator * *unit + denominator / 2) / denominator;
  if (bytes > std::numeric_limits<uint64_t>::max()) return refuse(kTooLarge);
  return static_cast<uint64_t>(bytes);
}

std::string FormatSize(uint64_t bytes) {
  if (bytes < kKiB) return absl::StrFormat("%d B", bytes);
  const int prefix = (std::bit_width(bytes) - 1) / 10;
  return absl::StrFormat("%.4g %ciB", std::ldexp(bytes, -10 * prefix),
                         " KMGTPE"[prefix]);
}

}  // namespace peercopy
