#ifndef PEERCOPY_LIB_MEMORY_ALLOCATOR_H_
#define PEERCOPY_LIB_MEMORY_ALLOCATOR_H_

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/base/shared_memory.h"
#include "lib/device/device.h"
#include "lib/memory/block.h"
#include "lib/memory/budget.h"
#include "lib/memory/reaper.h"
#include "lib/memory/slab_pool.h"
#include "lib/memory/vault.h"

namespace peercopy {

// Hands out one device's memory and the pinned host memory near it. Thread safe
// and slow. It must outlive its blocks, which may not be zeroed.
class Allocator {
 public:
  struct Budgets {
    Budget& device;
    Budget& host;
    // Every allocation holds one.
    Budget& descriptors;
  };

  // Without a vault, its memory ends with this process.
  Allocator(Device& device, Budgets budgets, Reaper& reaper, Vault* vault)
      : device_(device), budgets_(budgets), reaper_(reaper), vault_(vault) {}

  // At least `size` bytes, which is not 0. Small blocks share slabs.
  absl::StatusOr<BlockPtr> Allocate(Location location, uint64_t size);
  // The same, but always an allocation of its own.
  absl::StatusOr<BlockPtr> AllocateWhole(Location location, uint64_t size);
  // What Allocate() gives for `size` bytes.
  uint64_t SizeFor(Location location, uint64_t size) const {
    return size > SlabPool::kMaxSlotBytes ? RoundUp(size, Granule(location))
                                          : SlabPool::SlotBytes(size);
  }

  // A client's own device memory, which costs the daemon nothing.
  absl::StatusOr<BlockPtr> Borrow(const ForeignMemory& foreign);

  // Takes over an allocation from the vault, whatever the budgets say.
  absl::StatusOr<BlockPtr> Adopt(uint64_t number, Vault::Deposited deposited);
  // Makes such a block a slab again, and gives all its slots.
  std::vector<BlockPtr> AdoptSlab(Location location, BlockPtr block,
                                  uint64_t slot_bytes) {
    return slabs(location).Adopt(std::move(block), slot_bytes);
  }

  Budget& device_budget() const { return budgets_.device; }

 private:
  uint64_t Granule(Location location) const {
    return location == Location::kDevice ? device_.traits().granule
                                         : kPageBytes;
  }
  SlabPool& slabs(Location location) {
    return location == Location::kHost ? host_slabs_ : device_slabs_;
  }
  // A CPU device's memory is the host's too, but no part of a quota on that.
  Budget& HostBudgetFor(Location location) const {
    return location == Location::kHost ? budgets_.host : budgets_.host.whole();
  }
  bool InHostMemory(Location location) const {
    return location == Location::kHost || device_.traits().uses_host_memory;
  }
  struct Cost {
    Budget* budget;
    uint64_t amount;
  };
  std::array<Cost, 3> Costs(Location location, uint64_t size) const;
  absl::StatusOr<BlockPtr> TryAllocateWhole(Location location, uint64_t size);
  absl::Status Exhausted(Budget& budget, uint64_t size) const;

  Device& device_;
  const Budgets budgets_;
  Reaper& reaper_;
  Vault* const vault_;
  SlabPool device_slabs_;
  SlabPool host_slabs_;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_MEMORY_ALLOCATOR_H_
