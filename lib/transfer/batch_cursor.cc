#include "lib/transfer/batch_cursor.h"

#include <algorithm>

namespace peercopy {

inline bool BatchCursor::NextRun() {
  for (; strand_ != last_; ++strand_, next_ = 0) {
    for (const absl::Span<const Segment> segments = strand_->segments;
         next_ < segments.size(); ++next_) {
      const Segment& segment = segments[next_];
      if (run_.size == 0) {
        run_ = segment;
      } else if (segment.source == run_.source + run_.size &&
                 segment.destination == run_.destination + run_.size) {
        run_.size += segment.size;
      } else {
        break;
      }
    }
    if (run_.size > 0) return true;
  }
  return false;
}

BatchCursor::Taken BatchCursor::Take(absl::Span<Segment> table,
                                     uint64_t most_bytes) {
  Taken taken;
  while (taken.count < table.size() && taken.bytes < most_bytes &&
         (run_.size > 0 || NextRun())) {
    const Position from = Locate(strand_->source, run_.source);
    const Position to = Locate(strand_->destination, run_.destination);
    uint64_t size = std::min({run_.size, from.rest, to.rest});
    const bool large = size >= kLargeBytes;
    if (large && taken.count > 0) break;
    size = std::min(large ? size : std::min(size, kPieceBytes),
                    most_bytes - taken.bytes);
    table[taken.count++] = {to.address, from.address, size};
    taken.bytes += size;
    run_ = {run_.destination + size, run_.source + size, run_.size - size};
    if (large) break;
  }
  return taken;
}

}  // namespace peercopy
