#include "lib/ops/verbs/sizing.h"

#include <algorithm>

#include "lib/base/status.h"
#include "lib/ops/verbs/target.h"

namespace peercopy::verbs {

absl::Status Sizing::Check(const Scope& scope, const BufferRecord& buffer,
                           uint64_t size, uint64_t overwritten, Work& work) {
  if (size != buffer.size) {
    RETURN_IF_ERROR(RefuseIfFixed(scope, buffer, "resized"));
  }
  id_ = buffer.id;
  size_ = size;
  overwritten_ = overwritten;
  // A mirror gets no memory before it is needed.
  blank_ = buffer.mirrored && buffer.storage.empty() && overwritten == 0;
  region_ = scope.catalog.RegionOf(buffer, 0, buffer.location);
  const uint64_t capacity = Capacity(region_.storage);
  work.needs_preparing |= size > capacity && !blank_;
  // An earlier shrink may have left bytes there.
  Region stale = region_;
  stale.offset = std::max(buffer.size, overwritten);
  if (const uint64_t end = std::min(size, capacity); end > stale.offset) {
    work.steps.push_back({FillValue{0}, stale, end - stale.offset});
  }
  return absl::OkStatus();
}

absl::Status Sizing::Prepare(Account& account, Work& work) {
  const uint64_t capacity = Capacity(region_.storage);
  if (size_ <= capacity || blank_) return absl::OkStatus();
  Allocator& allocator = account.allocator(region_.lanes->device);
  // Growing by a share of the whole keeps the blocks few.
  const uint64_t generous = std::min(capacity / 4, kGiB);
  absl::StatusOr<BlockPtr> block = allocator.Allocate(
      region_.location, std::max(size_ - capacity, generous));
  if (!block.ok() && generous > size_ - capacity) {
    block = allocator.Allocate(region_.location, size_ - capacity);
  }
  RETURN_IF_ERROR(block.status());
  region_.storage.push_back(*block);
  ZeroNewBlock(region_, std::max(capacity, overwritten_), work);
  return absl::OkStatus();
}

absl::StatusOr<BufferRecord> Sizing::Finish(const Scope& scope) {
  ASSIGN_OR_RETURN(const BufferRecord* buffer, scope.catalog.BufferById(id_));
  BufferRecord record = *buffer;
  if (record.size == size_) return record;
  NoteChange(scope, id_, std::min(size_, record.size));
  record.in_sync &= size_ < record.size;
  // Or else a discard could bring back what an earlier shrink cut off.
  if (size_ > record.size && record.location == Location::kDevice) {
    record.twin.clear();
  }
  record.size = size_;
  record.storage = std::move(region_.storage);
  record.meaning = {};
  return record;
}

}  // namespace peercopy::verbs
