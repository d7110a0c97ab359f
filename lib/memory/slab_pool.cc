#include "lib/memory/slab_pool.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "lib/base/status.h"

namespace peercopy {

uint64_t SlabPool::SlotBytes(uint64_t size) {
  constexpr uint64_t kAlignment = 256;
  return RoundUp(size, std::max(kAlignment, std::bit_floor(size) / 4));
}

absl::StatusOr<BlockPtr> SlabPool::Allocate(
    uint64_t size, absl::FunctionRef<absl::StatusOr<BlockPtr>()> new_slab) {
  const uint64_t slot_bytes = SlotBytes(size);
  {
    MutexLock lock(mutex_);
    const auto found = with_room_.lower_bound({slot_bytes, 0});
    if (found != with_room_.end() && found->first.first == slot_bytes) {
      return TakeSlot(found->second);
    }
  }
  ASSIGN_OR_RETURN(BlockPtr block, new_slab());
  MutexLock lock(mutex_);
  return TakeSlot(Add(std::move(block), slot_bytes));
}

std::vector<BlockPtr> SlabPool::Adopt(BlockPtr block, uint64_t slot_bytes) {
  std::vector<BlockPtr> slots;
  MutexLock lock(mutex_);
  const std::shared_ptr<Slab> slab = Add(std::move(block), slot_bytes);
  while (!slab->free_slots.empty()) slots.push_back(TakeSlot(slab));
  return slots;
}

std::shared_ptr<SlabPool::Slab> SlabPool::Add(BlockPtr block,
                                              uint64_t slot_bytes) {
  auto slab =
      std::make_shared<Slab>(Key{slot_bytes, slabs_made_++}, std::move(block));
  slab->free_slots.resize(kSlabBytes / slot_bytes);
  std::iota(slab->free_slots.rbegin(), slab->free_slots.rend(), 0);
  with_room_.emplace(slab->key, slab);
  return slab;
}

BlockPtr SlabPool::TakeSlot(std::shared_ptr<Slab> slab) {
  const uint16_t slot = slab->free_slots.back();
  slab->free_slots.pop_back();
  if (slab->free_slots.empty()) with_room_.erase(slab->key);
  const uint64_t slot_bytes = slab->key.first;
  auto* block = new Block(slab->block, slot * slot_bytes, slot_bytes);
  return {block, [this, slab = std::move(slab), slot](Block* dead) {
            delete dead;
            ReturnSlot(slab, slot);
          }};
}

void SlabPool::ReturnSlot(const std::shared_ptr<Slab>& slab, uint16_t slot) {
  MutexLock lock(mutex_);
  slab->free_slots.push_back(slot);
  if (slab->free_slots.size() == kSlabBytes / slab->key.first) {
    with_room_.erase(slab->key);
  } else {
    with_room_.emplace(slab->key, slab);
  }
}

}  // namespace peercopy
