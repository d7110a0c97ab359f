#ifndef PEERCOPY_SERVER_RPC_LINGERING_LEASES_H_
#define PEERCOPY_SERVER_RPC_LINGERING_LEASES_H_

#include <deque>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "lib/base/clock.h"
#include "lib/base/executor.h"
#include "lib/base/mutex.h"
#include "lib/ops/engine.h"

namespace peercopy {

// The leases that outlast their streams. It closes each once it has had no
// stream for `linger`. Thread safe.
class LingeringLeases {
 public:
  LingeringLeases(Engine& engine, Duration linger)
      : engine_(engine), linger_(linger) {}
  // Leaves them open, for the next worker.
  ~LingeringLeases();

  // These three count a lease's streams. The last two ignore a lease that the
  // first has not added.
  void Attach(Id lease) ABSL_LOCKS_EXCLUDED(mutex_);
  bool AttachAgain(Id lease) ABSL_LOCKS_EXCLUDED(mutex_);
  void Detach(Id lease) ABSL_LOCKS_EXCLUDED(mutex_);

  // Refuses a lease that ends with its connection, whose client relies on it.
  absl::StatusOr<VerbPtr> Close(Id lease, Done<Id> done)
      ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Entry {
    int streams = 0;
    Instant expiry;
  };

  // Waits for a lease to expire. Gives 0 once there is none to wait for.
  Id AwaitExpired() ABSL_LOCKS_EXCLUDED(mutex_);

  Engine& engine_;
  const Duration linger_;
  Mutex mutex_;
  CondVar stopping_;
  absl::flat_hash_map<Id, Entry> entries_ ABSL_GUARDED_BY(mutex_);
  // When to look at each again, soonest first.
  std::deque<std::pair<Instant, Id>> due_ ABSL_GUARDED_BY(mutex_);
  bool sweeping_ ABSL_GUARDED_BY(mutex_) = false;
  ThreadPool sweeper_{1};
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_RPC_LINGERING_LEASES_H_
