// The verbs that move a mirror's bytes between its sides. They make a mirror of
// any buffer that needs a second side.

#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/ops/verbs/target.h"

namespace peercopy::verbs {
namespace {

struct Goal {
  Location side;
  bool force = false;
  // Whether that side is to take the writes.
  bool leads = false;
  // Whether the device side goes, and whether without being saved.
  bool evicts = false;
  bool discards = false;
};

class SyncVerb final : public VerbReturning<CopyResult> {
 public:
  SyncVerb(Target target, const Goal& goal, Done<CopyResult> done)
      : VerbReturning(std::move(done)),
        target_(std::move(target)),
        goal_(goal) {}

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    accepted_ = scope.fabric.clock().Now();
    return target_.AdmitWhole(scope, accesses);
  }

  absl::Status Check(const Scope& scope, Work& work) override {
    ASSIGN_OR_RETURN(const BufferRecord* owner, target_.FindOwner(scope));
    // A prelude is not admitted.
    if (accepted_ == Instant()) accepted_ = scope.fabric.clock().Now();
    RETURN_IF_ERROR(RefuseIfLent(*owner, "mirrored"));
    if (goal_.evicts && owner->location == Location::kDevice) {
      RETURN_IF_ERROR(RefuseIfFixed(scope, *owner, "evicted"));
    }
    size_ = owner->size;
    blank_ = owner->blank();
    to_ = scope.catalog.RegionOf(*owner, 0, goal_.side);
    from_ = scope.catalog.RegionOf(*owner, 0, OtherSide(goal_.side));
    const bool newest = owner->location == goal_.side;
    copies_ =
        !blank_ && !goal_.discards && (owner->in_sync ? goal_.force : !newest);
    work.needs_preparing = blank_ ? !goal_.evicts
                                  : copies_ && (to_.storage.empty() ||
                                                Capacity(to_.storage) < size_);
    if (!work.needs_preparing) AddCopy(work);
    return absl::OkStatus();
  }

  absl::Status Prepare(Account& account, Work& work) override {
    RETURN_IF_ERROR(Reallocate(account, size_, to_, work));
    if (blank_ && !to_.storage.front()->zeroed()) {
      work.steps.push_back({FillValue{0}, to_, size_});
    }
    AddCopy(work);
    return absl::OkStatus();
  }

  absl::Status Commit(const Scope& scope) override {
    ASSIGN_OR_RETURN(const BufferRecord* owner, target_.FindOwner(scope));
    // Operations on other ranges may have given it its first memory meanwhile.
    if (blank_ == owner->blank()) scope.catalog.Commit(Changed(scope, *owner));
    result() = {
        Route::kHost,
        copies_ ? "an end is in host memory" : "nothing had to be moved",
        copies_ ? size_ : 0, Seconds(scope.fabric.clock().Now() - accepted_),
        scope.catalog.Describe(**target_.Find(scope))};
    if (copies_) scope.meter.AddCopy({Route::kHost}, size_, result().seconds);
    return absl::OkStatus();
  }

 private:
  void AddCopy(Work& work) const {
    if (copies_) work.steps.push_back({from_, to_, size_});
  }

  BufferRecord Changed(const Scope& scope, BufferRecord record) {
    const Catalog::MappingCounts mappings = scope.catalog.MappingsOf(record.id);
    const bool loses_bytes = goal_.discards &&
                             record.location == Location::kDevice &&
                             !record.in_sync;
    if (loses_bytes) NoteChange(scope, record.id);
    if (blank_) record.location = goal_.side;
    (record.location == goal_.side ? record.storage : record.twin) =
        std::move(to_.storage);
    record.mirrored |= record.location != goal_.side;
    // What is written through a mapping goes unseen.
    if (copies_) record.in_sync = mappings.all == mappings.read_only;
    // Of two sides that are the same, the device is the quicker to copy from.
    const bool leads =
        goal_.leads || goal_.evicts || goal_.side == Location::kDevice;
    if (leads && record.location != goal_.side && mappings.all == 0) {
      record.location = goal_.side;
      record.storage.swap(record.twin);
    }
    if (!goal_.evicts) return record;
    record.twin.clear();
    record.in_sync = false;
    if (Capacity(record.storage) < record.size) record.storage.clear();
    return record;
  }

  Target target_;
  const Goal goal_;
  Instant accepted_;
  uint64_t size_ = 0;
  bool blank_ = false;
  bool copies_ = false;
  Region from_;
  Region to_;
};

}  // namespace

VerbPtr Sync(BufferRef buffer, Location side, bool force,
             Done<CopyResult> done) {
  return std::make_unique<SyncVerb>(Target(std::move(buffer), true),
                                    Goal{side, force}, std::move(done));
}

VerbPtr Evict(BufferRef buffer, bool discard, Done<CopyResult> done) {
  return std::make_unique<SyncVerb>(
      Target(std::move(buffer), true),
      Goal{.side = Location::kHost, .evicts = true, .discards = discard},
      std::move(done));
}

VerbPtr SyncFirst(Id buffer, Location side, bool leads) {
  return std::make_unique<SyncVerb>(
      Target::Claimed(buffer), Goal{.side = side, .leads = leads}, nullptr);
}

}  // namespace peercopy::verbs
