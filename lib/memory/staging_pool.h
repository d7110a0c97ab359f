#ifndef PEERCOPY_LIB_MEMORY_STAGING_POOL_H_
#define PEERCOPY_LIB_MEMORY_STAGING_POOL_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "lib/memory/block.h"

namespace peercopy {

// Reusable pinned slots of one size. One device loop owns it, so it has no
// lock.
class StagingPool {
 public:
  StagingPool(BlockPtr pinned, uint64_t slot_bytes)
      : pinned_(std::move(pinned)), slot_bytes_(slot_bytes) {
    for (uint64_t slot = pinned_->size() / slot_bytes; slot > 0; --slot) {
      free_.push_back(pinned_->address() + (slot - 1) * slot_bytes);
    }
  }

  uint64_t slot_bytes() const { return slot_bytes_; }
  bool exhausted() const { return free_.empty(); }

  // The most recently used slot, which is the likeliest to be in a cache.
  Address Take() {
    const Address slot = free_.back();
    free_.pop_back();
    return slot;
  }
  // Only once nothing reads or writes the slot any more.
  void Return(Address slot) { free_.push_back(slot); }

 private:
  BlockPtr pinned_;
  uint64_t slot_bytes_;
  std::vector<Address> free_;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_MEMORY_STAGING_POOL_H_
