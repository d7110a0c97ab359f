#ifndef PEERCOPY_LIB_MEMORY_STAGING_POOL_H_
#define PEERCOPY_LIB_MEMORY_STAGING_POOL_H_

#include <atomic>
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
    Set(taken_, taken_ + 1);
    if (free_.empty()) Set(exhaustions_, exhaustions_ + 1);
    return slot;
  }
  // Only once nothing reads or writes the slot any more.
  void Return(Address slot) {
    free_.push_back(slot);
    Set(taken_, taken_ - 1);
  }

  // Any thread may ask these three.
  uint64_t slot_count() const { return pinned_->size() / slot_bytes_; }
  uint64_t taken() const { return Get(taken_); }
  // How often the last free slot was taken.
  uint64_t exhaustions() const { return Get(exhaustions_); }

 private:
  // With std::atomic members, the pool could not be moved into its loop.
  static void Set(uint64_t& count, uint64_t value) {
    std::atomic_ref(count).store(value, std::memory_order_relaxed);
  }
  static uint64_t Get(uint64_t& count) {
    return std::atomic_ref(count).load(std::memory_order_relaxed);
  }

  BlockPtr pinned_;
  uint64_t slot_bytes_;
  std::vector<Address> free_;
  mutable uint64_t taken_ = 0;
  mutable uint64_t exhaustions_ = 0;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_MEMORY_STAGING_POOL_H_
