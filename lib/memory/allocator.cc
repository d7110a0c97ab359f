#include "lib/memory/allocator.h"

#include <utility>

#include "lib/base/shared_memory.h"
#include "lib/base/status.h"
#include "lib/base/units.h"

namespace peercopy {

absl::StatusOr<BlockPtr> Allocator::Allocate(Location location, uint64_t size) {
  if (size > SlabPool::kMaxSlotBytes) return AllocateWhole(location, size);
  SlabPool& slabs = location == Location::kHost ? host_slabs_ : device_slabs_;
  return slabs.Allocate(
      size, [&] { return AllocateWhole(location, SlabPool::kSlabBytes); });
}

absl::StatusOr<BlockPtr> Allocator::AllocateWhole(Location location,
                                                  uint64_t size) {
  absl::StatusOr<BlockPtr> block = TryAllocateWhole(location, size);
  if (!absl::IsResourceExhausted(block.status())) return block;
  // Memory that was just freed may still be on its way back.
  reaper_.Drain();
  return TryAllocateWhole(location, size);
}

absl::StatusOr<BlockPtr> Allocator::TryAllocateWhole(Location location,
                                                     uint64_t size) {
  const bool on_device = location == Location::kDevice;
  const bool on_host = !on_device || device_.traits().uses_host_memory;
  // Checked before rounding, which could wrap.
  if (size > (on_host ? host_budget_ : device_budget_).limit()) {
    return Exhausted(on_host, size);
  }
  size = RoundUp(size, on_device ? device_.traits().granule : kPageBytes);
  Budget::Charge host_charge = host_budget_.Reserve(on_host ? size : 0);
  if (!host_charge) return Exhausted(true, size);
  Budget::Charge device_charge = device_budget_.Reserve(on_device ? size : 0);
  if (!device_charge) return Exhausted(false, size);

  Budget::Charge descriptor = descriptors_.Reserve(on_host ? 1 : 0);
  if (!descriptor) {
    return Error(Reason::kLimitReached,
                 "host buffers hold %d file descriptors, and the rest are kept "
                 "for clients; raise the daemon's limit on open files",
                 descriptors_.limit());
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Memory> memory,
                   device_.Allocate(location, size));
  return reaper_.Adopt(std::make_unique<Block>(
      std::move(memory), size,
      Block::Charges{std::move(device_charge), std::move(host_charge),
                     std::move(descriptor)}));
}

absl::StatusOr<BlockPtr> Allocator::Borrow(const ForeignMemory& foreign) {
  ASSIGN_OR_RETURN(std::unique_ptr<Memory> memory, device_.Borrow(foreign));
  return reaper_.Adopt(
      std::make_unique<Block>(std::move(memory), foreign.size));
}

absl::Status Allocator::Exhausted(bool host, uint64_t size) const {
  if (host) {
    return Error(Reason::kOutOfHostMemory,
                 "out of host memory: %s (%d bytes) is needed and the daemon "
                 "uses %s of its budget of %s",
                 FormatSize(size), size, FormatSize(host_budget_.used()),
                 FormatSize(host_budget_.limit()));
  }
  return Error(Reason::kOutOfDeviceMemory,
               "out of GPU memory: %s (%d bytes) is needed and the daemon uses "
               "%s of the %s on %s",
               FormatSize(size), size, FormatSize(device_budget_.used()),
               FormatSize(device_budget_.limit()),
               device_.traits().info.kernel);
}

}  // namespace peercopy
