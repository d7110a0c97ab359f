#ifndef PEERCOPY_LIB_BASE_BYTE_RANGE_H_
#define PEERCOPY_LIB_BASE_BYTE_RANGE_H_

#include <cstdint>
#include <limits>
#include <string_view>

#include "absl/status/statusor.h"
#include "peercopy/types.h"

namespace peercopy {

// The bytes [begin, end).
struct ByteRange {
  static constexpr uint64_t kMax = std::numeric_limits<uint64_t>::max();

  // What an unchecked range could touch, cut off where it would wrap.
  static constexpr ByteRange Covering(const Range& range) {
    const uint64_t size = range.size.value_or(kMax);
    return {range.offset,
            size > kMax - range.offset ? kMax : range.offset + size};
  }
  static constexpr ByteRange All() { return {0, kMax}; }

  constexpr uint64_t size() const { return end - begin; }
  constexpr bool empty() const { return begin == end; }
  constexpr bool Overlaps(const ByteRange& other) const {
    return begin < other.end && other.begin < end && !empty() && !other.empty();
  }
  friend bool operator==(const ByteRange&, const ByteRange&) = default;

  uint64_t begin = 0;
  uint64_t end = 0;
};

// The one bounds check.
constexpr bool Fits(uint64_t offset, uint64_t size, uint64_t limit) {
  return offset <= limit && size <= limit - offset;
}

// The same with an error: `range` must lie within `limit` bytes.
absl::StatusOr<ByteRange> CheckRange(const Range& range, uint64_t limit);

// The same for a buffer of `size` bytes, which an error names.
absl::StatusOr<ByteRange> CheckWithin(const Range& range, uint64_t size,
                                      std::string_view name, uint64_t id);

}  // namespace peercopy

#endif  // PEERCOPY_LIB_BASE_BYTE_RANGE_H_
