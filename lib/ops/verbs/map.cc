#include <algorithm>
#include <utility>

#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/ops/verbs/target.h"

namespace peercopy::verbs {
namespace {

// A slab holds other buffers' bytes, and each block costs a descriptor.
bool CanExport(const Storage& storage) {
  return storage.size() <= kMaxMappedBlocks &&
         std::ranges::none_of(storage, &Block::in_slab);
}

// It only reads the buffer, even where it moves it: other readers hold the old
// blocks, which have the same bytes.
class MapVerb final : public VerbReturning<Mapped> {
 public:
  MapVerb(BufferRef buffer, bool writable, Done<Mapped> done)
      : VerbReturning(std::move(done)),
        target_(std::move(buffer), false),
        writable_(writable) {}

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    return target_.AdmitWhole(scope, accesses);
  }

  absl::Status Check(const Scope& scope, Work& work) override {
    ASSIGN_OR_RETURN(const BufferRecord* asked, target_.Find(scope));
    const BufferRecord* buffer = &scope.catalog.OwnerOf(*asked);
    RETURN_IF_ERROR(RefuseIfLent(*buffer, "mapped"));
    RETURN_IF_ERROR(CheckFits(*asked, *buffer));
    const bool free_to_choose =
        buffer->mirrored && scope.catalog.MappingsOf(buffer->id).all == 0;
    RETURN_IF_ERROR(
        target_
            .Ready(scope,
                   target_.side().value_or(free_to_choose ? Location::kDevice
                                                          : buffer->location),
                   /*leads=*/true, work)
            .status());
    if (CanExport(buffer->storage)) return absl::OkStatus();
    moved_ = scope.catalog.RegionOf(*buffer, 0, buffer->location);
    size_ = buffer->size;
    work.needs_preparing = true;
    return absl::OkStatus();
  }

  absl::Status Prepare(Account& account, Work& work) override {
    const Region old = moved_;
    ASSIGN_OR_RETURN(
        const BlockPtr block,
        account.allocator(old.lanes->device)
            .AllocateWhole(old.location, std::max<uint64_t>(size_, 1)));
    moved_.storage = {block};
    work.steps.push_back({old, moved_, size_, Route::kLocal});
    ZeroNewBlock(moved_, size_, work);
    return absl::OkStatus();
  }

  absl::Status Commit(const Scope& scope) override {
    Catalog& catalog = scope.catalog;
    RETURN_IF_ERROR(catalog.FindLease(scope.caller.lease).status());
    if (catalog.mapping_count() >= kMaxMappings) {
      return Error(Reason::kLimitReached,
                   "there are %d mappings, which is the limit", kMaxMappings);
    }
    ASSIGN_OR_RETURN(const BufferRecord* found, target_.FindOwner(scope));
    BufferRecord buffer = *found;
    // Another mapping may have moved it first.
    if (!CanExport(buffer.storage)) {
      buffer.storage = std::move(moved_.storage);
      catalog.Commit(buffer);
    }
    if (writable_) catalog.NoteWrite(buffer.id);
    result() = {catalog.NewId(), catalog.Describe(**target_.Find(scope)),
                buffer.storage};
    catalog.Commit(MappingRecord{result().id, scope.caller.lease, buffer.id,
                                 writable_, buffer.storage, scope.caller.tag});
    return absl::OkStatus();
  }

 private:
  Target target_;
  const bool writable_;
  Region moved_;
  uint64_t size_ = 0;
};

}  // namespace

VerbPtr Map(BufferRef buffer, bool writable, Done<Mapped> done) {
  return std::make_unique<MapVerb>(std::move(buffer), writable,
                                   std::move(done));
}

}  // namespace peercopy::verbs
