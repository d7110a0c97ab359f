#include "lib/transfer/overlap.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <numeric>
#include <utility>

namespace peercopy {

void OverlapFinder::Add(absl::Span<const Segment> segments, uint64_t first,
                        uint64_t position, bool reads) {
  uint64_t* next = &entries_[count_];
  for (uint64_t tag = uint64_t{reads} << kIndexBits | first;
       const Segment& segment : segments) {
    const uint64_t entry =
        (position + (reads ? segment.source : segment.destination))
            << kPositionShift |
        tag++;
    if (segment.size > 0) *next++ = entry;
  }
  count_ = next - entries_.get();
}

// A radix sort over only those bits in which positions differ, which for blocks
// of a cache is two passes. A comparison sort takes ten times as long.
absl::Span<const uint64_t> OverlapFinder::Sort() {
  absl::Span<uint64_t> entries(entries_.get(), count_);
  if (std::ranges::is_sorted(entries)) return entries;
  if (constexpr uint64_t kFew = 64; count_ <= kFew) {
    std::ranges::sort(entries);
    return entries;
  }
  uint64_t differing = 0;
  for (const uint64_t entry : entries) differing |= entry ^ entries.front();
  differing = differing >> kPositionShift << kPositionShift;
  if (differing == 0) return entries;

  constexpr int kMostDigitBits = 11;
  const int low = std::countr_zero(differing);
  const int bits = std::bit_width(differing) - low;
  const int widest = std::min<int>(kMostDigitBits, std::bit_width(count_));
  const int passes = (bits + widest - 1) / widest;
  const int digit_bits = (bits + passes - 1) / passes;
  const uint64_t digits = uint64_t{1} << digit_bits;
  absl::Span<uint64_t> spare(entries.end(), count_);
  for (int shift = low; shift < low + bits; shift += digit_bits) {
    uint32_t starts[1 << kMostDigitBits];
    std::fill_n(starts, digits, 0);
    for (const uint64_t entry : entries) {
      ++starts[entry >> shift & (digits - 1)];
    }
    std::exclusive_scan(starts, starts + digits, starts, 0U);
    for (const uint64_t entry : entries) {
      spare[starts[entry >> shift & (digits - 1)]++] = entry;
    }
    std::swap(entries, spare);
  }
  return entries;
}

std::optional<OverlapFinder::Clash> OverlapFinder::Find(
    absl::Span<const Segment> segments) {
  // Of the writes so far, and of the reads, the one that reaches furthest.
  struct Furthest {
    uint64_t end = 0;
    uint64_t segment = 0;
  } write, read;
  for (const uint64_t entry : Sort()) {
    const uint64_t begin = entry >> kPositionShift;
    const uint64_t segment = entry % kMaxSegments;
    const uint64_t end = begin + segments[segment].size;
    const bool reads = (entry & kMaxSegments) != 0;
    if (begin < write.end) return Clash{write.segment, segment, reads};
    if (!reads) {
      if (begin < read.end) return Clash{segment, read.segment, true};
      write = {end, segment};
    } else if (end > read.end) {
      read = {end, segment};
    }
  }
  return std::nullopt;
}

}  // namespace peercopy
