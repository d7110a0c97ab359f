#ifndef PEERCOPY_LIB_TRANSFER_TRANSFER_H_
#define PEERCOPY_LIB_TRANSFER_TRANSFER_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <variant>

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

// At least one end is a Region.
struct Transfer {
  std::variant<Region, FillValue, Producer> source;
  std::variant<Region, Consumer> destination;
  uint64_t size = 0;
  // Between two device regions: kLocal, kPeer or kStaged.
  Route route = Route::kHost;
};

// Shared between a running transfer and whoever watches it.
struct Progress {
  std::atomic<uint64_t> bytes_done = 0;
  std::atomic<uint64_t> bytes_total = 0;
  std::atomic<bool> cancelled = false;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_TRANSFER_TRANSFER_H_
