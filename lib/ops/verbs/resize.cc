#include <algorithm>
#include <utility>

#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/ops/verbs/target.h"

namespace peercopy::verbs {
namespace {

class ResizeVerb final : public VerbReturning<BufferInfo> {
 public:
  ResizeVerb(BufferRef buffer, uint64_t size, Done<BufferInfo> done)
      : VerbReturning(std::move(done)),
        target_(std::move(buffer), true),
        size_(size) {}

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    return target_.Admit(scope, {}, accesses);
  }

  absl::Status Check(const Scope& scope, Work& work) override {
    ASSIGN_OR_RETURN(const BufferRecord* buffer, target_.Find(scope));
    RETURN_IF_ERROR(RefuseIfLent(*buffer, "resized"));
    if (scope.catalog.MappingsOf(buffer->id).all > 0) {
      return Error(Reason::kBufferMapped,
                   "%s is mapped, so its size cannot change",
                   BufferLabel(buffer->name, buffer->id));
    }
    region_ = scope.catalog.RegionOf(*buffer, buffer->size);
    const uint64_t capacity = Capacity(region_.storage);
    work.needs_preparing = size_ > capacity;
    // An earlier shrink may have left bytes there.
    if (size_ > buffer->size && capacity > buffer->size) {
      work.steps.push_back(
          {FillValue{0}, region_, std::min(size_, capacity) - buffer->size});
    }
    return absl::OkStatus();
  }

  absl::Status Prepare(Account& account, Work& work) override {
    const uint64_t capacity = Capacity(region_.storage);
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
    ZeroNewBlock(region_, capacity, work);
    return absl::OkStatus();
  }

  absl::Status Commit(const Scope& scope) override {
    ASSIGN_OR_RETURN(const BufferRecord* buffer, target_.Find(scope));
    BufferRecord record = *buffer;
    // Even a lease opened since admission was told the old size.
    scope.watches.NoteWrite(record.id,
                            {std::min(size_, record.size), ByteRange::kMax},
                            scope.catalog.NewId());
    record.size = size_;
    record.storage = std::move(region_.storage);
    result() = scope.catalog.Describe(record);
    scope.catalog.Commit(std::move(record));
    return absl::OkStatus();
  }

 private:
  Target target_;
  const uint64_t size_;
  Region region_;
};

}  // namespace

VerbPtr Resize(BufferRef buffer, uint64_t size, Done<BufferInfo> done) {
  return std::make_unique<ResizeVerb>(std::move(buffer), size, std::move(done));
}

}  // namespace peercopy::verbs
