#ifndef PEERCOPY_SERVER_REMOTE_PEER_H_
#define PEERCOPY_SERVER_REMOTE_PEER_H_

#include <optional>
#include <set>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "client/cpp/patient_client.h"
#include "lib/base/mutex.h"
#include "lib/catalog/records.h"

namespace peercopy {

// One tenant's way to another daemon. Thread safe.
class Peer {
 public:
  explicit Peer(ClientOptions options) : options_(std::move(options)) {}

  // Fails at once if the peer cannot be reached. Otherwise it first closes the
  // leases that were abandoned, so that no write of an earlier copy can follow
  // those of the next.
  absl::StatusOr<PatientClient> Reach(const CallOptions& call)
      ABSL_LOCKS_EXCLUDED(mutex_);
  // For a lease that could not be closed.
  void Abandon(Id lease) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  absl::StatusOr<PatientClient> Connect(const CallOptions& call)
      ABSL_LOCKS_EXCLUDED(mutex_);

  const ClientOptions options_;
  Mutex mutex_;
  std::optional<PatientClient> client_ ABSL_GUARDED_BY(mutex_);
  std::set<Id> abandoned_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_REMOTE_PEER_H_
