#include "lib/transfer/plan.h"

#include <algorithm>
#include <cmath>

#include "lib/base/units.h"

namespace peercopy {
namespace {

Position Locate(const Region& region, uint64_t offset) {
  return Locate(region.storage, region.offset + offset);
}

bool OnDevice(const Region* region) {
  return region != nullptr && region->location == Location::kDevice;
}

}  // namespace

Plan::Plan(const Transfer& transfer, const ChunkLimits& limits)
    : source_(std::get_if<Region>(&transfer.source)),
      destination_(std::get_if<Region>(&transfer.destination)),
      through_(transfer.through.get()),
      also_to_(transfer.also_to),
      size_(transfer.size) {
  ChooseHops(transfer);
  turn_bytes_ = first_hop_ == Hop::kCompute ? 1
                : first_hop_ == Hop::kLocal ? limits.local
                : first_hop_ == Hop::kPeer  ? limits.peer
                                            : limits.slot;
  chunk_bytes_ = ChunkBytes();
  const auto* consumer = std::get_if<Consumer>(&transfer.destination);
  serial_ = consumer != nullptr && consumer->in_order;
  if (transfer.strands.empty()) {
    AllowForOverlap();
  } else {
    batch_.emplace(transfer.strands);
  }
}

void Plan::ChooseHops(const Transfer& transfer) {
  const bool fills = std::holds_alternative<FillValue>(transfer.source);
  if (std::holds_alternative<ProductPtr>(transfer.source)) {
    first_hop_ = Hop::kCompute;
  } else if (OnDevice(source_) && OnDevice(destination_)) {
    if (transfer.route == Route::kStaged) {
      first_hop_ = Hop::kDownload;
      second_hop_ = Hop::kUpload;
    } else {
      first_hop_ = transfer.route == Route::kPeer ? Hop::kPeer : Hop::kLocal;
    }
  } else if (OnDevice(source_)) {
    first_hop_ = Hop::kDownload;
    if (destination_ == nullptr) second_hop_ = Hop::kCpu;
  } else if (!OnDevice(destination_)) {
    first_hop_ = Hop::kCpu;
  } else if (fills) {
    first_hop_ = Hop::kLocal;
  } else if (source_ != nullptr) {
    first_hop_ = Hop::kUpload;
  } else {
    first_hop_ = Hop::kCpu;
    second_hop_ = Hop::kUpload;
  }
}

uint64_t Plan::ChunkBytes() const {
  if (second_hop_ != Hop::kUpload || first_hop_ == Hop::kCpu) {
    return turn_bytes_;
  }
  // Nothing overlaps the first download or the last upload, so a short staged
  // copy wants small chunks; but each chunk also has a fixed cost.
  // The sum is least at the geometric mean of the size and that cost in bytes.
  constexpr double kChunkCost = 256 * kKiB;
  const auto best = static_cast<uint64_t>(std::sqrt(size_ * kChunkCost));
  return std::min(turn_bytes_, RoundUp(best + 1, 64 * kKiB));
}

// As memmove does, starts at the end that the destination covers, so that no
// chunk is overwritten before it is read.
void Plan::AllowForOverlap() {
  if (source_ == nullptr || destination_ == nullptr) return;
  const std::optional<Shift> overlap =
      OverlapShift(*source_, *destination_, size_);
  if (!overlap) return;
  const uint64_t shift = overlap->bytes;
  backwards_ = overlap->upwards;
  serial_ = true;
  if (first_hop_ == Hop::kLocal) {
    bounces_ = shift < Lanes::kBounceBytes;
    chunk_bytes_ = std::min(chunk_bytes_, std::max(shift, Lanes::kBounceBytes));
  }
}

Chunk Plan::Next() {
  if (first_hop_ == Hop::kCompute) {
    return {.offset = planned_, .size = 1, .source = planned_++};
  }
  const uint64_t remaining = size_ - planned_;
  uint64_t size = std::min(chunk_bytes_, remaining);
  for (const Region* region : {source_, destination_, through_}) {
    if (region == nullptr) continue;
    size = std::min(size, backwards_ ? Locate(*region, remaining - 1).before + 1
                                     : Locate(*region, planned_).rest);
  }
  for (const Region& region : also_to_) {
    size = std::min(size, Locate(region, planned_).rest);
  }
  const uint64_t offset = backwards_ ? remaining - size : planned_;
  planned_ += size;
  return {
      .offset = offset,
      .size = size,
      .source = source_ ? Locate(*source_, offset).address : 0,
      .destination = destination_ ? Locate(*destination_, offset).address : 0};
}

Chunk Plan::Next(absl::Span<Segment> table) {
  const BatchCursor::Taken taken = batch_->Take(table, chunk_bytes_);
  const uint64_t offset = std::exchange(planned_, planned_ + taken.bytes);
  if (taken.count == 1) {
    return {offset, taken.bytes, table[0].source, table[0].destination};
  }
  return {.offset = offset, .size = taken.bytes, .segments = taken.count};
}

}  // namespace peercopy
