#include "lib/transfer/batch_cursor.h"

#include <algorithm>

namespace peercopy {

namespace {

bool Adjoins(const Segment& first, const Segment& second) {
  return second.source == first.source + first.size &&
         second.destination == first.destination + first.size;
}

}  // namespace

bool BatchCursor::NextRun() {
  for (; strand_ != last_; ++strand_, next_ = 0) {
    for (const absl::Span<const Segment> segments = strand_->segments;
         next_ < segments.size(); ++next_) {
      const Segment& segment = segments[next_];
      if (run_.size == 0) {
        run_ = segment;
      } else if (Adjoins(run_, segment)) {
        run_.size += segment.size;
      } else {
        break;
      }
    }
    if (run_.size > 0) return true;
  }
  return false;
}

void BatchCursor::TakePlain(absl::Span<Segment> table, uint64_t most_bytes,
                            Taken& taken) {
  if (strand_ == last_ || strand_->source.size() != 1 ||
      strand_->destination.size() != 1) {
    return;
  }
  const Address source = strand_->source.front()->address();
  const Address destination = strand_->destination.front()->address();
  const absl::Span<const Segment> rest =
      strand_->segments.subspan(next_, table.size() - taken.count + 1);
  Segment* const out = table.data() + taken.count;
  uint64_t room = most_bytes - taken.bytes;
  size_t count = 0;
  for (; count + 1 < rest.size(); ++count) {
    const Segment segment = rest[count];
    if (segment.size == 0 || segment.size > std::min(room, kPieceBytes) ||
        Adjoins(segment, rest[count + 1])) {
      break;
    }
    out[count] = {destination + segment.destination, source + segment.source,
                  segment.size};
    room -= segment.size;
  }
  next_ += count;
  taken = {taken.count + count, most_bytes - room};
}

BatchCursor::Taken BatchCursor::Take(absl::Span<Segment> table,
                                     uint64_t most_bytes) {
  Taken taken;
  while (true) {
    if (run_.size == 0) TakePlain(table, most_bytes, taken);
    if (taken.count == table.size() || taken.bytes == most_bytes ||
        (run_.size == 0 && !NextRun())) {
      break;
    }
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
