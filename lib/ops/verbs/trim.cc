#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/ops/verbs/target.h"

namespace peercopy::verbs {
namespace {

// Gives back spare capacity. To `join` is to end up in one block, whatever the
// capacity.
class TrimVerb final : public VerbReturning<BufferInfo> {
 public:
  TrimVerb(Target target, bool join, Done<BufferInfo> done)
      : VerbReturning(std::move(done)),
        target_(std::move(target)),
        join_(join) {}

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    return target_.AdmitWhole(scope, accesses);
  }

  absl::Status Check(const Scope& scope, Work& work) override {
    ASSIGN_OR_RETURN(const BufferRecord* owner, target_.FindOwner(scope));
    RETURN_IF_ERROR(RefuseIfFixed(
        scope, *owner,
        join_ ? "moved into one piece, which it needs after growing"
              : "trimmed"));
    size_ = owner->size;
    region_ = scope.catalog.RegionOf(*owner, 0, owner->location);
    before_ = region_.storage;
    Storage& storage = region_.storage;
    while (!storage.empty() &&
           Capacity(storage) - storage.back()->size() >= size_) {
      storage.pop_back();
    }
    const Allocator& allocator = scope.account.allocator(region_.lanes->device);
    work.needs_preparing =
        join_ ? storage.size() > 1
              : Capacity(storage) > allocator.SizeFor(owner->location, size_);
    drops_twin_ =
        !join_ && Capacity(owner->twin) >
                      allocator.SizeFor(OtherSide(owner->location), size_);
    return absl::OkStatus();
  }

  absl::Status Prepare(Account& account, Work& work) override {
    const Region old = region_;
    absl::Status allocated = Reallocate(account, size_, region_, work);
    // Without room for a copy, the whole blocks that it has dropped are still a
    // gain.
    if (!allocated.ok()) {
      return !join_ && absl::IsResourceExhausted(allocated) &&
                     old.storage != before_
                 ? absl::OkStatus()
                 : allocated;
    }
    work.steps.push_back({old, region_, size_, Route::kLocal});
    return absl::OkStatus();
  }

  absl::Status Commit(const Scope& scope) override {
    ASSIGN_OR_RETURN(const BufferRecord* owner, target_.FindOwner(scope));
    // A join only reads, so another reader may have moved or mapped it.
    if (owner->storage == before_ &&
        scope.catalog.MappingsOf(owner->id).all == 0) {
      BufferRecord record = *owner;
      record.storage = std::move(region_.storage);
      if (drops_twin_) record.twin.clear();
      record.in_sync &= !drops_twin_;
      scope.catalog.Commit(std::move(record));
    }
    result() = scope.catalog.Describe(**target_.Find(scope));
    return absl::OkStatus();
  }

 private:
  Target target_;
  const bool join_;
  uint64_t size_ = 0;
  Storage before_;
  Region region_;
  bool drops_twin_ = false;
};

}  // namespace

VerbPtr Trim(BufferRef buffer, Done<BufferInfo> done) {
  return std::make_unique<TrimVerb>(Target(std::move(buffer), true), false,
                                    std::move(done));
}

VerbPtr JoinFirst(Id buffer) {
  return std::make_unique<TrimVerb>(Target::Claimed(buffer), true, nullptr);
}

}  // namespace peercopy::verbs
