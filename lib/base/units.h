#ifndef PEERCOPY_LIB_BASE_UNITS_H_
#define PEERCOPY_LIB_BASE_UNITS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace peercopy {

inline constexpr uint64_t kKiB = uint64_t{1} << 10;
inline constexpr uint64_t kMiB = uint64_t{1} << 20;
inline constexpr uint64_t kGiB = uint64_t{1} << 30;

// The caller keeps `value` far enough below 2^64.
constexpr uint64_t RoundUp(uint64_t value, uint64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

// Reads "4096", "0x1000", "1.5GiB", "64M" or "2 gb", in any case. As in dd, K
// and KiB are 1024 and KB is 1000. A fraction rounds to the nearest byte.
absl::StatusOr<uint64_t> ParseSize(std::string_view text);

// Such as "512 B" or "1.5 GiB".
std::string FormatSize(uint64_t bytes);

}  // namespace peercopy

#endif  // PEERCOPY_LIB_BASE_UNITS_H_
