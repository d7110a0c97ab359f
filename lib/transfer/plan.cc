#include "lib/transfer/plan.h"

#include <algorithm>
#include <cmath>

#include "absl/log/log.h"
#include "lib/base/units.h"

namespace peercopy {
namespace {

// A byte of a region, and how many bytes of its block come before it and from
// it on.
struct Position {
  Address address;
  uint64_t before;
  uint64_t rest;
};

Position Locate(const Region& region, uint64_t offset) {
  offset += region.offset;
  for (const BlockPtr& block : region.storage) {
    if (offset < block->size()) {
      return {block->address() + offset, offset, block->size() - offset};
    }
    offset -= block->size();
  }
  LOG(FATAL) << "a transfer runs past its blocks";
}

bool OnDevice(const Region* region) {
  return region != nullptr && region->location == Location::kDevice;
}

}  // namespace

Plan::Plan(const Transfer& transfer, const ChunkLimits& limits)
    : source_(std::get_if<Region>(&transfer.source)),
      destination_(std::get_if<Region>(&transfer.destination)),
      size_(transfer.size) {
  ChooseHops(transfer);
  chunk_bytes_ = ChunkBytes(limits);
  const auto* consumer = std::get_if<Consumer>(&transfer.destination);
  serial_ = consumer != nullptr && consumer->in_order;
  AllowForOverlap();
}

void Plan::ChooseHops(const Transfer& transfer) {
  const bool fills = std::holds_alternative<FillValue>(transfer.source);
  if (OnDevice(source_) && OnDevice(destination_)) {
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

uint64_t Plan::ChunkBytes(const ChunkLimits& limits) const {
  if (first_hop_ == Hop::kLocal) return limits.local;
  if (first_hop_ == Hop::kPeer) return limits.peer;
  if (second_hop_ != Hop::kUpload || first_hop_ == Hop::kCpu) {
    return limits.slot;
  }
  // Nothing overlaps the first download or the last upload, so a short staged
  // copy wants small chunks; but each chunk also has a fixed cost.
  // The sum is least at the geometric mean of the size and that cost in bytes.
  constexpr double kChunkCost = 256 * kKiB;
  const auto best = static_cast<uint64_t>(std::sqrt(size_ * kChunkCost));
  return std::min(limits.slot, RoundUp(best + 1, 64 * kKiB));
}

// As memmove does, starts at the end that the destination covers, so that no
// chunk is overwritten before it is read.
void Plan::AllowForOverlap() {
  if (source_ == nullptr || destination_ == nullptr || size_ == 0) return;
  const Storage& from = source_->storage;
  const Storage& to = destination_->storage;
  // Two loans, each of one block, can be the same memory.
  if (from.front() != to.front() && (from.size() > 1 || to.size() > 1)) return;
  const Address source = from.front()->address() + source_->offset;
  const Address destination = to.front()->address() + destination_->offset;
  const uint64_t shift =
      std::max(source, destination) - std::min(source, destination);
  if (shift >= size_) return;
  backwards_ = destination > source;
  serial_ = true;
  if (first_hop_ == Hop::kLocal) {
    bounces_ = shift < Lanes::kScratchBytes;
    chunk_bytes_ =
        std::min(chunk_bytes_, std::max(shift, Lanes::kScratchBytes));
  }
}

Chunk Plan::Next() {
  const uint64_t remaining = size_ - planned_;
  uint64_t size = std::min(chunk_bytes_, remaining);
  for (const Region* region : {source_, destination_}) {
    if (region == nullptr) continue;
    size = std::min(size, backwards_ ? Locate(*region, remaining - 1).before + 1
                                     : Locate(*region, planned_).rest);
  }
  const uint64_t offset = backwards_ ? remaining - size : planned_;
  planned_ += size;
  return {
      .offset = offset,
      .size = size,
      .source = source_ ? Locate(*source_, offset).address : 0,
      .destination = destination_ ? Locate(*destination_, offset).address : 0};
}

}  // namespace peercopy
