#ifndef PEERCOPY_LIB_TRANSFER_OVERLAP_H_
#define PEERCOPY_LIB_TRANSFER_OVERLAP_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/types/span.h"
#include "lib/device/segment.h"

namespace peercopy {

// Finds, in linear time, a byte that one segment writes and that another, or
// the same, reads or writes.
class OverlapFinder {
  static constexpr int kIndexBits = 20;
  static constexpr int kPositionShift = kIndexBits + 1;

 public:
  static constexpr uint64_t kMaxSegments = uint64_t{1} << kIndexBits;
  static constexpr uint64_t kMaxPosition = ~uint64_t{0} >> kPositionShift;
  static constexpr uint64_t kBytesPerEntry = 2 * sizeof(uint64_t);

  struct Clash {
    uint64_t writer = 0;
    uint64_t other = 0;
    bool other_reads = false;
  };

  explicit OverlapFinder(uint64_t most_entries)
      : entries_(std::make_unique_for_overwrite<uint64_t[]>(2 * most_entries)) {
  }

  // Notes one end of `segments`, whose numbers start at `first` and whose
  // offsets count from `position`.
  void Add(absl::Span<const Segment> segments, uint64_t first,
           uint64_t position, bool reads);

  // `segments` give the sizes.
  std::optional<Clash> Find(absl::Span<const Segment> segments);

 private:
  absl::Span<const uint64_t> Sort();

  // The second half is for sorting.
  const std::unique_ptr<uint64_t[]> entries_;
  uint64_t count_ = 0;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_TRANSFER_OVERLAP_H_
