#ifndef PEERCOPY_CLIENT_CPP_MONITOR_MONITOR_H_
#define PEERCOPY_CLIENT_CPP_MONITOR_MONITOR_H_

#include <memory>

#include "absl/status/statusor.h"
#include "peercopy/client.h"
#include "peercopy/v1/monitoring.pb.h"

namespace peercopy {

class Line;

// Asks a client's daemon what it is doing. It speaks in messages, and so is no
// part of the installed library.
class Monitor {
 public:
  explicit Monitor(const Client& client);
  ~Monitor();

  // Gives kRecovering at once while the worker is not serving.
  absl::StatusOr<v1::Activity> GetActivity(const CallOptions& options);

  absl::StatusOr<v1::CheckPeersResponse> CheckPeers(const CallOptions& options);

 private:
  const ClientOptions options_;
  const std::unique_ptr<Line> line_;
};

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_MONITOR_MONITOR_H_
