#ifndef PEERCOPY_SERVER_WORKER_WORKER_H_
#define PEERCOPY_SERVER_WORKER_WORKER_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "lib/ops/engine.h"
#include "server/metrics/exporter.h"
#include "server/server.h"
#include "server/worker/keeper_link.h"
#include "server/worker/settings.h"

namespace peercopy {

// One worker's life. The process ends without destroying it, which is quicker
// and cannot hang on a dead device.
class Worker {
 public:
  Worker(Settings settings, KeeperLink& keeper);

  // Serves until told to leave, or until a failure, which it gives. `task` is
  // the keeper's.
  absl::Status Run(std::string_view task);

 private:
  absl::Status ServeMetrics();
  absl::Status TakeOver();
  absl::Status AddTenant(const std::string& name, Quota quota);
  // Gives the signal, or 0 at `until`.
  static int AwaitSignal(std::optional<Instant> until);
  void Leave(int signal);

  Settings settings_;
  KeeperLink& keeper_;
  const Instant started_ = Clock().Now();
  std::unique_ptr<Fabric> fabric_;
  std::vector<std::unique_ptr<Engine>> engines_;
  std::unique_ptr<Server> server_;
  std::unique_ptr<Exporter> exporter_;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_WORKER_WORKER_H_
