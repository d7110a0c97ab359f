#ifndef PEERCOPY_LIB_MEMORY_SLAB_POOL_H_
#define PEERCOPY_LIB_MEMORY_SLAB_POOL_H_

#include <cstdint>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "lib/base/mutex.h"
#include "lib/base/units.h"
#include "lib/memory/block.h"

namespace peercopy {

// Packs small blocks into slabs, so that each costs neither a 2 MiB granule nor
// a descriptor. A slab is released with its last slot. Thread safe, and must
// outlive its slots.
class SlabPool {
 public:
  static constexpr uint64_t kSlabBytes = 2 * kMiB;
  static constexpr uint64_t kMaxSlotBytes = kSlabBytes / 2;

  // Four sizes per doubling waste at most a fifth, and all keep cudaMalloc's
  // alignment.
  static uint64_t SlotBytes(uint64_t size);

  // A slot's bytes are whatever its last owner left there.
  absl::StatusOr<BlockPtr> Allocate(
      uint64_t size, absl::FunctionRef<absl::StatusOr<BlockPtr>()> new_slab)
      ABSL_LOCKS_EXCLUDED(mutex_);

  static bool CanBeSlab(uint64_t size, uint64_t slot_bytes) {
    return size >= kSlabBytes && slot_bytes >= SlotBytes(1) &&
           slot_bytes <= kMaxSlotBytes;
  }
  // Takes over a slab, and gives all its slots in order.
  std::vector<BlockPtr> Adopt(BlockPtr block, uint64_t slot_bytes)
      ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  // The slot size, then the slab's age: older slabs fill first, so that newer
  // ones can empty.
  using Key = std::pair<uint64_t, uint64_t>;
  struct Slab {
    Key key;
    BlockPtr block;
    std::vector<uint16_t> free_slots;
  };

  std::shared_ptr<Slab> Add(BlockPtr block, uint64_t slot_bytes)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  BlockPtr TakeSlot(std::shared_ptr<Slab> slab)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ReturnSlot(const std::shared_ptr<Slab>& slab, uint16_t slot)
      ABSL_LOCKS_EXCLUDED(mutex_);

  Mutex mutex_;
  std::map<Key, std::shared_ptr<Slab>> with_room_ ABSL_GUARDED_BY(mutex_);
  uint64_t slabs_made_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_MEMORY_SLAB_POOL_H_
