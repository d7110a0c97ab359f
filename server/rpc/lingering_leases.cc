#include "server/rpc/lingering_leases.h"

#include "lib/base/status.h"
#include "lib/ops/verbs.h"
#include "server/lease_closer.h"

namespace peercopy {

LingeringLeases::~LingeringLeases() {
  MutexLock lock(mutex_);
  due_.clear();
  stopping_.NotifyAll();
}

void LingeringLeases::Attach(Id lease) {
  MutexLock lock(mutex_);
  ++entries_[lease].streams;
}

bool LingeringLeases::AttachAgain(Id lease) {
  MutexLock lock(mutex_);
  const auto found = entries_.find(lease);
  if (found == entries_.end()) return false;
  ++found->second.streams;
  return true;
}

void LingeringLeases::Detach(Id lease) {
  MutexLock lock(mutex_);
  const auto found = entries_.find(lease);
  if (found == entries_.end() || --found->second.streams > 0) return;
  found->second.expiry = Clock().Now() + linger_;
  due_.emplace_back(found->second.expiry, lease);
  if (std::exchange(sweeping_, true)) return;
  sweeper_.Post([this] {
    while (const Id expired = AwaitExpired()) {
      const LeaseCloser closer(engine_, expired);
    }
  });
}

absl::StatusOr<VerbPtr> LingeringLeases::Close(Id lease, Done<Id> done) {
  // One from an earlier worker is not here until its client has come back.
  const bool awaited = engine_.Inspect([&](const Catalog& catalog) {
    const absl::StatusOr<const LeaseRecord*> found = catalog.FindLease(lease);
    return found.ok() && (*found)->awaited;
  });
  // A worker that is leaving would forget it and then fail to close it.
  RETURN_IF_ERROR(engine_.status());
  MutexLock lock(mutex_);
  if (entries_.erase(lease) == 0 && !awaited) {
    return Error(Reason::kLeaseNotFound, "there is no lingering lease %d",
                 lease);
  }
  return verbs::CloseLease(lease, std::move(done));
}

Id LingeringLeases::AwaitExpired() {
  MutexLock lock(mutex_);
  while (!due_.empty()) {
    const auto [when, lease] = due_.front();
    if (const Instant now = Clock().Now(); now < when) {
      stopping_.WaitFor(mutex_, when - now);
      continue;
    }
    due_.pop_front();
    const auto found = entries_.find(lease);
    if (found != entries_.end() && found->second.streams == 0 &&
        found->second.expiry == when) {
      entries_.erase(found);
      return lease;
    }
  }
  sweeping_ = false;
  return 0;
}

}  // namespace peercopy
