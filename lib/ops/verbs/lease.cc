#include <utility>

#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/ops/verbs/target.h"

namespace peercopy::verbs {
namespace {

class OpenLeaseVerb final : public VerbReturning<OpenedLease> {
 public:
  OpenLeaseVerb(BufferRef hold, Done<OpenedLease> done)
      : VerbReturning(std::move(done)),
        hold_(std::move(hold)),
        target_(hold_, false) {}

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    if (hold_.empty()) return absl::OkStatus();
    if (hold_.side) return target_.AdmitWhole(scope, accesses);
    // Whatever changes a size or a meaning claims the last possible byte too.
    // Other writes need not be waited for, since the lease's reads will.
    return target_.Admit(scope, {ByteRange::kMax - 1}, accesses);
  }

  absl::Status Check(const Scope& scope, Work& work) override {
    return hold_.side ? target_.Check(scope, {0, 0}, work).status()
                      : absl::OkStatus();
  }

  absl::Status Commit(const Scope& scope) override {
    Catalog& catalog = scope.catalog;
    if (catalog.lease_count() >= kMaxLeases) {
      return Error(Reason::kLimitReached,
                   "%d leases are open, which is the limit", kMaxLeases);
    }
    LeaseRecord lease{.id = catalog.NewId(),
                      .parent = scope.caller.lease,
                      .tag = scope.caller.tag};
    if (lease.parent != 0) {
      RETURN_IF_ERROR(catalog.FindLease(lease.parent).status());
    }
    if (!hold_.empty()) {
      ASSIGN_OR_RETURN(const BufferRecord* buffer, target_.Find(scope));
      lease.held = buffer->id;
      lease.watched = catalog.OwnerOf(*buffer).id;
      if (scope.watches.IsFull(lease.watched)) {
        return Error(Reason::kLimitReached,
                     "%d leases and reads hold %s, which is the limit",
                     WriteWatches::kMaxPerBuffer, buffer->label());
      }
      result().held = catalog.Describe(*buffer);
    }
    result().id = lease.id;
    scope.watches.Open(lease, scope.operation);
    catalog.Commit(lease);
    return absl::OkStatus();
  }

 private:
  const BufferRef hold_;
  Target target_;
};

class CloseLeaseVerb final : public VerbReturning<Id> {
 public:
  CloseLeaseVerb(Id lease, Done<Id> done) : VerbReturning(std::move(done)) {
    result() = lease;
  }

  bool releases() const override { return true; }

  absl::Status Commit(const Scope& scope) override {
    ASSIGN_OR_RETURN(const LeaseRecord* lease,
                     scope.catalog.FindLease(result()));
    scope.catalog.Commit(Erase{lease->id});
    return absl::OkStatus();
  }
};

class ResumeLeaseVerb final : public VerbReturning<OpenedLease> {
 public:
  ResumeLeaseVerb(Id lease, std::vector<uint64_t> lost_tags,
                  Done<OpenedLease> done)
      : VerbReturning(std::move(done)), lost_tags_(std::move(lost_tags)) {
    result().id = lease;
  }

  bool reclaims() const override { return true; }

  absl::Status Commit(const Scope& scope) override {
    Catalog& catalog = scope.catalog;
    ASSIGN_OR_RETURN(const LeaseRecord* found, catalog.FindLease(result().id));
    LeaseRecord lease = *found;
    if (!std::exchange(lease.awaited, false)) {
      return Error(Reason::kLeaseNotFound,
                   "lease %d is not waiting for its client", lease.id);
    }
    catalog.Commit(lease);
    for (const Id granted : catalog.GrantedTo(lease.id, lost_tags_)) {
      catalog.Commit(Erase{granted});
    }
    if (const auto held = catalog.HeldBy(lease.id); held.ok()) {
      result().held = catalog.Describe(**held);
    }
    return absl::OkStatus();
  }

 private:
  const std::vector<uint64_t> lost_tags_;
};

class CloseAwaitedLeasesVerb final : public VerbReturning<uint64_t> {
 public:
  using VerbReturning::VerbReturning;

  bool releases() const override { return true; }

  absl::Status Commit(const Scope& scope) override {
    for (const LeaseRecord& lease : scope.catalog.ListLeases()) {
      if (!lease.awaited) continue;
      scope.catalog.Commit(Erase{lease.id});
      ++result();
    }
    return absl::OkStatus();
  }
};

}  // namespace

VerbPtr OpenLease(BufferRef hold, Done<OpenedLease> done) {
  return std::make_unique<OpenLeaseVerb>(std::move(hold), std::move(done));
}

VerbPtr ResumeLease(Id lease, std::vector<uint64_t> lost_tags,
                    Done<OpenedLease> done) {
  return std::make_unique<ResumeLeaseVerb>(lease, std::move(lost_tags),
                                           std::move(done));
}

VerbPtr CloseAwaitedLeases(Done<uint64_t> done) {
  return std::make_unique<CloseAwaitedLeasesVerb>(std::move(done));
}

VerbPtr CloseLease(Id lease, Done<Id> done) {
  return std::make_unique<CloseLeaseVerb>(lease, std::move(done));
}

}  // namespace peercopy::verbs
