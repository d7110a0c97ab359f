#include "server/remote/peer.h"

#include "lib/base/status.h"

namespace peercopy {

absl::StatusOr<PatientClient> Peer::Connect(const CallOptions& call) {
  {
    MutexLock lock(mutex_);
    if (client_) return *client_;
  }
  ASSIGN_OR_RETURN(PatientClient client,
                   PatientClient::Connect(options_, call));
  MutexLock lock(mutex_);
  if (!client_) client_ = std::move(client);
  return *client_;
}

absl::StatusOr<PatientClient> Peer::Reach(const CallOptions& call) {
  ASSIGN_OR_RETURN(PatientClient client, Connect(call));
  RETURN_IF_ERROR(client.Reach(call));
  while (true) {
    Id lease = 0;
    {
      MutexLock lock(mutex_);
      if (abandoned_.empty()) return client;
      lease = *abandoned_.begin();
    }
    RETURN_IF_ERROR(client.CloseLease(lease, call).status());
    MutexLock lock(mutex_);
    abandoned_.erase(lease);
  }
}

void Peer::Abandon(Id lease) {
  MutexLock lock(mutex_);
  abandoned_.insert(lease);
}

}  // namespace peercopy
