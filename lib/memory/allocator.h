#ifndef PEERCOPY_LIB_MEMORY_ALLOCATOR_H_
#define PEERCOPY_LIB_MEMORY_ALLOCATOR_H_

#include <cstdint>

#include "lib/device/device.h"
#include "lib/memory/block.h"
#include "lib/memory/budget.h"
#include "lib/memory/reaper.h"
#include "lib/memory/slab_pool.h"

namespace peercopy {

// Hands out one device's memory and the pinned host memory near it. Thread safe
// and slow. It must outlive its blocks, which may not be zeroed.
class Allocator {
 public:
  Allocator(Device& device, Budget& host_budget, Budget& descriptors,
            Reaper& reaper)
      : device_(device),
        device_budget_(device.traits().info.memory_bytes),
        host_budget_(host_budget),
        descriptors_(descriptors),
        reaper_(reaper) {}

  // At least `size` bytes, which is not 0. Small blocks share slabs.
  absl::StatusOr<BlockPtr> Allocate(Location location, uint64_t size);
  // The same, but always an allocation of its own.
  absl::StatusOr<BlockPtr> AllocateWhole(Location location, uint64_t size);

  // A client's own device memory, which costs the daemon nothing.
  absl::StatusOr<BlockPtr> Borrow(const ForeignMemory& foreign);

  uint64_t device_bytes() const { return device_budget_.used(); }

 private:
  absl::StatusOr<BlockPtr> TryAllocateWhole(Location location, uint64_t size);
  absl::Status Exhausted(bool host, uint64_t size) const;

  Device& device_;
  Budget device_budget_;
  Budget& host_budget_;
  Budget& descriptors_;
  Reaper& reaper_;
  SlabPool device_slabs_;
  SlabPool host_slabs_;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_MEMORY_ALLOCATOR_H_
