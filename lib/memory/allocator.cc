#include "lib/memory/allocator.h"

#include <algorithm>
#include <utility>

#include "lib/base/shared_memory.h"
#include "lib/base/status.h"
#include "lib/base/units.h"

namespace peercopy {

absl::StatusOr<BlockPtr> Allocator::Allocate(Location location, uint64_t size) {
  if (size > SlabPool::kMaxSlotBytes) return AllocateWhole(location, size);
  return slabs(location).Allocate(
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
  // Checked before rounding, which could wrap.
  Budget& first =
      InHostMemory(location) ? HostBudgetFor(location) : budgets_.device;
  if (size > first.whole().limit()) return Exhausted(first, size);
  size = RoundUp(size, Granule(location));

  Block::Charges charges;
  const auto wanted = Costs(location, size);
  for (size_t index = 0; index < charges.size(); ++index) {
    const auto [budget, amount] = wanted[index];
    charges[index] = budget->Reserve(amount);
    if (!charges[index]) return Exhausted(*budget, amount);
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Memory> memory,
                   device_.Allocate(location, size));
  Vault::Receipt receipt{nullptr, {}};
  if (vault_ != nullptr) {
    ASSIGN_OR_RETURN(
        receipt, vault_->Deposit({device_.traits().info.uuid, location, size},
                                 memory->fd()));
  }
  return reaper_.Adopt(std::make_unique<Block>(
      std::move(memory), size, std::move(charges), std::move(receipt)));
}

absl::StatusOr<BlockPtr> Allocator::Adopt(uint64_t number,
                                          Vault::Deposited deposited) {
  const auto& [uuid, location, size] = deposited.label;
  ASSIGN_OR_RETURN(std::unique_ptr<Memory> memory,
                   device_.Adopt(location, std::move(deposited.fd), size));
  Block::Charges charges;
  std::ranges::transform(
      Costs(location, size), charges.begin(),
      [](const Cost& cost) { return cost.budget->Force(cost.amount); });
  return reaper_.Adopt(std::make_unique<Block>(
      std::move(memory), size, std::move(charges), vault_->ReceiptFor(number),
      /*needs_pinning=*/location == Location::kHost));
}

std::array<Allocator::Cost, 3> Allocator::Costs(Location location,
                                                uint64_t size) const {
  return {{{&HostBudgetFor(location), InHostMemory(location) ? size : 0},
           {&budgets_.device, location == Location::kDevice ? size : 0},
           {&budgets_.descriptors, 1}}};
}

absl::StatusOr<BlockPtr> Allocator::Borrow(const ForeignMemory& foreign) {
  ASSIGN_OR_RETURN(std::unique_ptr<Memory> memory, device_.Borrow(foreign));
  return reaper_.Adopt(
      std::make_unique<Block>(std::move(memory), foreign.size));
}

absl::Status Allocator::Exhausted(Budget& budget, uint64_t size) const {
  const bool quota = &budget != &budget.whole() &&
                     budget.limit() != kUnlimited && !budget.HasRoom(size);
  const Budget& full = quota ? budget : budget.whole();
  if (&budget == &budgets_.descriptors) {
    return Error(Reason::kLimitReached,
                 "buffers hold %d file descriptors, and the rest are kept for "
                 "clients; raise the daemon's limit on open files",
                 full.limit());
  }
  const bool host = &budget != &budgets_.device;
  return Error(quota  ? Reason::kQuotaExceeded
               : host ? Reason::kOutOfHostMemory
                      : Reason::kOutOfDeviceMemory,
               "out of %s memory: %s (%d bytes) is needed and the %s uses %s "
               "of its %s of %s%s",
               host ? "host" : "GPU", FormatSize(size), size,
               quota ? "tenant" : "daemon", FormatSize(full.used()),
               quota ? "quota" : "budget", FormatSize(full.limit()),
               host ? "" : " on " + device_.traits().info.kernel);
}

}  // namespace peercopy
