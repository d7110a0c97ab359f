#include "lib/transfer/segment_table.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "lib/base/byte_range.h"
#include "lib/base/status.h"
#include "lib/base/units.h"
#include "lib/transfer/overlap.h"

namespace peercopy {
namespace {

static_assert(kMaxBatchSegments <= OverlapFinder::kMaxSegments);

// Where each end starts on one line that holds them all, side by side unless
// they share memory.
absl::StatusOr<std::vector<uint64_t>> LineUp(absl::Span<const BatchEnd> ends) {
  const auto address = [&](size_t end) {
    return ends[end].storage->empty() ? 0
                                      : ends[end].storage->front()->address();
  };
  std::vector<size_t> order(ends.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, address);
  std::vector<uint64_t> positions(ends.size());
  // Of the ends that share memory with the one at hand.
  size_t family = 0;
  uint64_t family_start = 0;
  Address family_reach = 0;
  uint64_t line_end = 0;
  for (const size_t end : order) {
    if (ends[end].size == 0) continue;
    if (address(end) >= family_reach) {
      family = end;
      // Round positions have fewer bits to sort by.
      family_start = RoundUp(line_end, kMiB);
    }
    positions[end] = family_start + address(end) - address(family);
    // Only loans, which have one block each, share memory in part.
    family_reach = std::max(family_reach,
                            address(end) + ends[end].storage->front()->size());
    line_end = std::max(line_end, positions[end] + ends[end].size);
  }
  if (line_end <= OverlapFinder::kMaxPosition) return positions;
  return Error(Reason::kLimitReached, "the batch's buffers have over %s in all",
               FormatSize(OverlapFinder::kMaxPosition));
}

uint64_t ReadOnce(const uint64_t& number) {
  return *static_cast<const volatile uint64_t*>(&number);
}

// One end of a part's segments.
class Side {
 public:
  Side(const Places& places, uint64_t room)
      : indices_(places.indices ? places.indices->data() : nullptr),
        stride_(places.stride),
        room_(room) {}

  // From the places' offset. One that overflows is past any end.
  uint64_t Start(uint64_t segment) const {
    uint64_t start;
    return __builtin_mul_overflow(
               indices_ ? ReadOnce(indices_[segment]) : segment, stride_,
               &start)
               ? ByteRange::kMax
               : start;
  }
  bool Holds(uint64_t start, uint64_t size) const {
    return Fits(start, size, room_);
  }
  absl::Status Explain(uint64_t start, uint64_t size,
                       std::string_view end) const {
    return Annotate(CheckRange({start, size}, room_).status(), end);
  }

 private:
  const uint64_t* const indices_;
  const uint64_t stride_;
  const uint64_t room_;
};

absl::StatusOr<Side> SideOf(const Places& places, const BatchEnd& end,
                            std::string_view which) {
  const absl::StatusOr<ByteRange> room =
      CheckRange({places.offset, places.extent}, end.size);
  if (!room.ok()) return Annotate(room.status(), which);
  return Side(places, room->size());
}

// Fills `into`. After an error, `done` is the segment at fault.
absl::StatusOr<uint64_t> Expand(const BatchPart& part, const Side from,
                                const Side to, absl::Span<Segment> into,
                                uint64_t& done) {
  // Copies, which the compiler knows that the stores below leave alone.
  const uint64_t* const sizes = part.sizes ? part.sizes->data() : nullptr;
  const Segment common{part.to.offset, part.from.offset, part.size};
  uint64_t bytes = 0;
  for (uint64_t index = 0; index < into.size(); ++index) {
    const uint64_t size = sizes ? ReadOnce(sizes[index]) : common.size;
    const uint64_t source = from.Start(index);
    const uint64_t destination = to.Start(index);
    if (!from.Holds(source, size) || !to.Holds(destination, size)) {
      done = index;
      return from.Holds(source, size)
                 ? to.Explain(destination, size, "the destination")
                 : from.Explain(source, size, "the source");
    }
    into[index] = {common.destination + destination, common.source + source,
                   size};
    bytes += size;
  }
  return bytes;
}

// For each leg, its source and then its destination: whether that shares its
// stretch of the line with another, where one of them is written.
std::vector<bool> FindContested(absl::Span<const BatchLeg> legs,
                                absl::Span<const BatchEnd> ends,
                                absl::Span<const uint64_t> positions) {
  std::vector<ByteRange> stretches;
  for (const BatchLeg& leg : legs) {
    for (const auto& [places, end] :
         {std::pair(&leg.part->from, leg.source),
          std::pair(&leg.part->to, leg.destination)}) {
      const ByteRange within =
          *CheckRange({places->offset, places->extent}, ends[end].size);
      stretches.push_back(
          {positions[end] + within.begin, positions[end] + within.end});
    }
  }
  std::vector<size_t> order(stretches.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](size_t index) { return stretches[index].begin; });
  std::vector<bool> contested(stretches.size());
  for (size_t first = 0, last = 0; first < order.size(); first = last) {
    bool written = false;
    for (uint64_t reach = 0;
         last < order.size() &&
         (last == first || stretches[order[last]].begin < reach);
         ++last) {
      reach = std::max(reach, stretches[order[last]].end);
      written |= order[last] % 2 != 0;
    }
    for (size_t i = first; i < last; ++i) {
      contested[order[i]] = written && last - first > 1;
    }
  }
  return contested;
}

// Whether the segments are rows, or blocks of which none is written twice. That
// takes a fifth of the time that sorting them does.
bool PlainlyApart(const BatchPart& part, uint64_t buffer_size,
                  absl::Span<const Segment> segments) {
  const Places& places = part.to;
  if (part.sizes || part.size > places.stride || places.stride == 0) {
    return false;
  }
  if (!places.indices) return true;
  const int shift = std::bit_width(places.stride) - 1;
  const uint64_t words =
      (places.extent.value_or(buffer_size - places.offset) >> shift) / 64 + 1;
  if (words > 2 * segments.size()) return false;
  std::vector<uint64_t> seen(words);
  uint64_t twice = 0;
  for (const uint64_t offset = places.offset;
       const Segment& segment : segments) {
    const uint64_t cell = (segment.destination - offset) >> shift;
    const uint64_t bit = uint64_t{1} << cell % 64;
    twice |= std::exchange(seen[cell / 64], seen[cell / 64] | bit) & bit;
  }
  return twice == 0;
}

absl::StatusOr<std::optional<OverlapFinder::Clash>> FindClash(
    absl::Span<const BatchLeg> legs, absl::Span<const BatchEnd> ends,
    absl::Span<const Segment> segments) {
  ASSIGN_OR_RETURN(const std::vector<uint64_t> positions, LineUp(ends));
  const std::vector<bool> contested = FindContested(legs, ends, positions);
  OverlapFinder finder(2 * segments.size());
  uint64_t first = 0;
  for (size_t index = 0; index < legs.size();
       first += legs[index++].part->count()) {
    const BatchLeg& leg = legs[index];
    const absl::Span<const Segment> own =
        segments.subspan(first, leg.part->count());
    if (contested[2 * index]) {
      finder.Add(own, first, positions[leg.source], /*reads=*/true);
    }
    if (contested[2 * index + 1] ||
        !PlainlyApart(*leg.part, ends[leg.destination].size, own)) {
      finder.Add(own, first, positions[leg.destination], /*reads=*/false);
    }
  }
  return finder.Find(segments);
}

}  // namespace

absl::StatusOr<std::shared_ptr<const SegmentTable>> SegmentTable::Make(
    absl::Span<const BatchLeg> legs, absl::Span<const BatchEnd> ends,
    Budget& host_budget) {
  auto table = std::make_shared<SegmentTable>();
  std::vector<uint64_t>& starts = table->starts_;
  for (const BatchLeg& leg : legs) {
    starts.push_back(starts.back() + leg.part->count());
  }
  const uint64_t count = starts.back();
  table->charge_ = host_budget.Reserve(count * sizeof(Segment));
  const Budget::Charge for_sorting =
      host_budget.Reserve(2 * count * OverlapFinder::kBytesPerEntry);
  if (!table->charge_ || !for_sorting) {
    return Error(
        Reason::kOutOfHostMemory,
        "the daemon's host memory budget has no room to check %d segments",
        count);
  }
  table->segments_ = std::make_unique_for_overwrite<Segment[]>(count + 1);

  for (size_t index = 0; index < legs.size(); ++index) {
    const BatchLeg& leg = legs[index];
    const absl::StatusOr<Side> from =
        SideOf(leg.part->from, ends[leg.source], "the source");
    const absl::StatusOr<Side> to =
        SideOf(leg.part->to, ends[leg.destination], "the destination");
    if (!from.ok() || !to.ok()) {
      return Annotate((from.ok() ? to : from).status(),
                      absl::StrFormat("part %d", index));
    }
    uint64_t done = 0;
    const absl::StatusOr<uint64_t> bytes =
        Expand(*leg.part, *from, *to,
               {&table->segments_[starts[index]], leg.part->count()}, done);
    if (!bytes.ok()) {
      return Annotate(bytes.status(), table->Label(starts[index] + done));
    }
    table->bytes_.push_back(*bytes);
  }

  ASSIGN_OR_RETURN(const auto clash,
                   FindClash(legs, ends, {table->segments_.get(), count}));
  if (!clash) return table;
  return Error(
      Reason::kOverlap,
      "%s writes bytes that %s %s; a batch's segments run in no order",
      table->Label(clash->writer),
      clash->other == clash->writer ? "it" : table->Label(clash->other),
      clash->other_reads ? "reads" : "writes");
}

std::string SegmentTable::Label(uint64_t index) const {
  const auto start = std::ranges::upper_bound(starts_, index) - 1;
  return absl::StrFormat("segment %d of part %d", index - *start,
                         start - starts_.begin());
}

}  // namespace peercopy
