#include "lib/memory/block.h"

#include <utility>

#include "lib/base/status.h"

namespace peercopy {
namespace {

uint64_t BitOf(const Device& device) {
  return uint64_t{1} << device.traits().ordinal;
}

}  // namespace

Block::Block(std::unique_ptr<Memory> memory, uint64_t size, Charges charges,
             Vault::Receipt receipt, bool needs_pinning)
    : allocation_(new Allocation{std::move(charges), std::move(memory),
                                 std::move(receipt), needs_pinning}),
      address_(allocation_->memory->address()),
      size_(size) {}

Block::Block(BlockPtr slab, uint64_t offset, uint64_t size)
    : slab_(std::move(slab)),
      address_(slab_->address() + offset),
      size_(size) {}

Extent Block::extent() const {
  const uint64_t number = allocation().receipt.get_deleter().number;
  return in_slab()
             ? Extent{number, size_, (address_ - slab_->address()) / size_}
             : Extent{number};
}

absl::Status Block::Pin() {
  MutexLock lock(allocation().changing);
  if (!needs_pinning()) return absl::OkStatus();
  RETURN_IF_ERROR(allocation().memory->Pin());
  allocation().needs_pinning = false;
  return absl::OkStatus();
}

bool Block::HasAccess(const Device& peer) const {
  return (allocation().granted & BitOf(peer)) != 0;
}

absl::Status Block::GrantAccess(const Device& peer) {
  // Granting again could disturb a copy that already uses the first grant.
  MutexLock lock(allocation().changing);
  if (HasAccess(peer)) return absl::OkStatus();
  RETURN_IF_ERROR(allocation().memory->GrantAccess(peer));
  allocation().granted |= BitOf(peer);
  return absl::OkStatus();
}

uint64_t Capacity(const Storage& storage) {
  uint64_t capacity = 0;
  for (const BlockPtr& block : storage) capacity += block->size();
  return capacity;
}

}  // namespace peercopy
