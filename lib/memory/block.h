#ifndef PEERCOPY_LIB_MEMORY_BLOCK_H_
#define PEERCOPY_LIB_MEMORY_BLOCK_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

#include "absl/container/inlined_vector.h"
#include "absl/log/log.h"
#include "absl/status/status.h"
#include "lib/base/mutex.h"
#include "lib/device/device.h"
#include "lib/memory/budget.h"
#include "lib/memory/vault.h"

namespace peercopy {

class Block;
using BlockPtr = std::shared_ptr<Block>;

// A buffer's memory: these blocks, one after the other.
using Storage = absl::InlinedVector<BlockPtr, 1>;

// Where a block is, in terms that outlive the process.
struct Extent {
  // Its number in the vault.
  uint64_t allocation = 0;
  // Both are 0 for a whole allocation.
  uint64_t slot_bytes = 0;
  uint64_t slot = 0;
};

// Contiguous device or pinned host memory. Whatever uses it holds a reference,
// which is how memory is kept from reuse until the device is done with it.
class Block {
 public:
  // What an allocation costs. Its budgets get it back when the block goes.
  using Charges = std::array<Budget::Charge, 3>;

  // A whole allocation.
  Block(std::unique_ptr<Memory> memory, uint64_t size, Charges charges = {},
        Vault::Receipt receipt = {nullptr, {}}, bool needs_pinning = false);
  // A slot in `slab`.
  Block(BlockPtr slab, uint64_t offset, uint64_t size);

  Address address() const { return address_; }
  uint64_t size() const { return size_; }
  // Whether it was all zeros when handed out.
  bool zeroed() const {
    return slab_ == nullptr && allocation_->memory->zeroed();
  }

  bool in_slab() const { return slab_ != nullptr; }
  Extent extent() const;
  // Not for a slot.
  int fd() const { return allocation_->memory->fd(); }

  // Host memory that was taken over is pinned only once a device needs it,
  // which is slow.
  bool needs_pinning() const { return allocation().needs_pinning; }
  absl::Status Pin();

  // Whether GrantAccess() has succeeded for `peer`.
  bool HasAccess(const Device& peer) const;
  // Lets `peer` reach this device memory. Slow.
  absl::Status GrantAccess(const Device& peer);

 private:
  struct Allocation {
    // Declared first, so that they are refunded after the memory is gone.
    Charges charges;
    std::unique_ptr<Memory> memory;
    // Withdrawn first, so that the slow freeing is not left to the keeper.
    Vault::Receipt receipt;
    std::atomic<bool> needs_pinning;
    Mutex changing;
    // One bit for each device ordinal.
    std::atomic<uint64_t> granted = 0;
  };

  Allocation& allocation() const {
    return *(slab_ ? slab_->allocation_ : allocation_);
  }

  // Exactly one of these two is set.
  const std::unique_ptr<Allocation> allocation_;
  const BlockPtr slab_;
  const Address address_;
  const uint64_t size_;
};

uint64_t Capacity(const Storage& storage);

// A byte's address, and how many bytes of its block come before it and from it
// on.
struct Position {
  Address address;
  uint64_t before;
  uint64_t rest;
};

inline Position Locate(const Storage& storage, uint64_t offset) {
  for (const BlockPtr& block : storage) {
    if (offset < block->size()) {
      return {block->address() + offset, offset, block->size() - offset};
    }
    offset -= block->size();
  }
  LOG(FATAL) << "a transfer runs past its blocks";
}

}  // namespace peercopy

#endif  // PEERCOPY_LIB_MEMORY_BLOCK_H_
