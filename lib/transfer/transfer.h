#ifndef PEERCOPY_LIB_TRANSFER_TRANSFER_H_
#define PEERCOPY_LIB_TRANSFER_TRANSFER_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "absl/types/span.h"
#include "lib/memory/block.h"
#include "lib/transfer/lane.h"
#include "peercopy/types.h"

namespace peercopy {

// Memory from `offset` on. It keeps its blocks and its context alive.
struct Region {
  Storage storage;
  uint64_t offset = 0;
  Location location = Location::kDevice;
  std::shared_ptr<Lanes> lanes;
};

// If the first `size` bytes of the two share any: how far apart they start.
struct Shift {
  uint64_t bytes = 0;
  bool upwards = false;
};
inline std::optional<Shift> OverlapShift(const Region& from, const Region& to,
                                         uint64_t size) {
  if (from.storage.empty() || to.storage.empty()) return std::nullopt;
  // Two loans, each of one block, can be the same memory.
  if (from.storage.front() != to.storage.front() &&
      (from.storage.size() > 1 || to.storage.size() > 1)) {
    return std::nullopt;
  }
  const Address source = from.storage.front()->address() + from.offset;
  const Address destination = to.storage.front()->address() + to.offset;
  const uint64_t bytes =
      std::max(source, destination) - std::min(source, destination);
  return bytes < size ? std::optional(Shift{bytes, destination > source})
                      : std::nullopt;
}

// The segments of a batch that go from one buffer to another, as offsets.
struct Strand {
  Storage source;
  Storage destination;
  absl::Span<const Segment> segments;
};

// One byte, repeated.
struct FillValue {
  uint8_t value = 0;
};

// The ends of a transfer that are outside the daemon's blocks. Each is handed
// pinned memory and that memory's offset in the transfer. Neither may block,
// and both may be called from several threads at once.
struct Producer {
  std::function<void(uint64_t offset, absl::Span<char> into)> produce;
};
struct Consumer {
  std::function<void(uint64_t offset, absl::Span<const char> bytes)> consume;
  // Asks for one call at a time, in order of offset.
  bool in_order = false;
};

// What a multiplication makes. Its transfer counts tiles, and not bytes.
struct Product {
  Gemm gemm;
  uint64_t edge = 0;
  std::array<Storage, 2> factors;
};
using ProductPtr = std::shared_ptr<const Product>;

// At least one end is a Region.
struct Transfer {
  std::variant<Region, FillValue, Producer, ProductPtr> source;
  std::variant<Region, Consumer> destination;
  uint64_t size = 0;
  // Between two device regions: kLocal, kPeer or kStaged.
  Route route = Route::kHost;
  // More destinations of a staged transfer. None overlaps another end.
  std::vector<Region> also_to;
  // Pinned memory as long as a staged transfer, to go through instead of slots.
  std::shared_ptr<const Region> through;
  // For a batch, of whose two regions only the lanes and locations count.
  std::vector<Strand> strands;
  std::shared_ptr<const void> segments_owner;
  // Tenants share a device evenly, and so do the clients within each.
  uint64_t tenant = 0;
  uint64_t client = 0;
};

// The blocks that must be pinned before the transfer can run.
inline Storage UnpinnedBlocks(const Transfer& transfer) {
  const Region* source = std::get_if<Region>(&transfer.source);
  const Region* destination = std::get_if<Region>(&transfer.destination);
  Storage unpinned;
  const auto add = [&unpinned](const Storage& storage) {
    for (const BlockPtr& block : storage) {
      if (block->needs_pinning()) unpinned.push_back(block);
    }
  };
  if (transfer.through != nullptr) add(transfer.through->storage);
  if (source == nullptr || destination == nullptr ||
      source->location == destination->location) {
    return unpinned;
  }
  const bool upload = source->location == Location::kHost;
  add((upload ? source : destination)->storage);
  for (const Strand& strand : transfer.strands) {
    add(upload ? strand.source : strand.destination);
  }
  return unpinned;
}

// Shared between a running transfer and whoever watches it.
struct Progress {
  std::atomic<uint64_t> bytes_done = 0;
  std::atomic<uint64_t> bytes_total = 0;
  std::atomic<bool> cancelled = false;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_TRANSFER_TRANSFER_H_
