#include <utility>

#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "lib/ops/verbs/target.h"

namespace peercopy::verbs {
namespace {

class OpenLeaseVerb final : public VerbReturning<OpenedLease> {
 public:
  OpenLeaseVerb(BufferRef hold, Done<OpenedLease> done)
      : VerbReturning(std::move(done)), hold_(std::move(hold)) {}

  absl::Status Admit(const Scope& scope, Accesses& accesses) override {
    AwaitName(scope, hold_, accesses);
    return absl::OkStatus();
  }

  absl::Status Commit(const Scope& scope) override {
    Catalog& catalog = scope.catalog;
    if (catalog.lease_count() >= kMaxLeases) {
      return Error(Reason::kLimitReached,
                   "%d leases are open, which is the limit", kMaxLeases);
    }
    LeaseRecord lease{.id = catalog.NewId(), .tenant = scope.caller.tenant};
    if (!hold_.empty()) {
      ASSIGN_OR_RETURN(const BufferRecord* buffer, catalog.FindBuffer(hold_));
      lease.held = buffer->id;
      result().held = catalog.Describe(*buffer);
    }
    result().id = lease.id;
    scope.watches.Open(lease, scope.operation);
    catalog.Commit(lease);
    return absl::OkStatus();
  }

 private:
  const BufferRef hold_;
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
    scope.watches.Close(*lease);
    scope.catalog.Commit(Erase{lease->id});
    return absl::OkStatus();
  }
};

}  // namespace

VerbPtr OpenLease(BufferRef hold, Done<OpenedLease> done) {
  return std::make_unique<OpenLeaseVerb>(std::move(hold), std::move(done));
}

VerbPtr CloseLease(Id lease, Done<Id> done) {
  return std::make_unique<CloseLeaseVerb>(lease, std::move(done));
}

}  // namespace peercopy::verbs
