#ifndef PEERCOPY_SERVER_REMOTE_GRPC_COURIER_H_
#define PEERCOPY_SERVER_REMOTE_GRPC_COURIER_H_

#include <map>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/base/executor.h"
#include "lib/base/mutex.h"
#include "lib/ops/courier.h"
#include "lib/ops/engine.h"
#include "peercopy/client.h"
#include "server/options.h"
#include "server/rpc/payloads.h"

namespace peercopy {

// Carries one tenant's shipments as a client of each peer, acting as that
// tenant there. Thread safe.
class GrpcCourier final : public Courier {
 public:
  GrpcCourier(Engine& engine, const ServerOptions& options, Budget& requests,
              Replies& replies);
  ~GrpcCourier() override { engine_.SetCourier(nullptr); }

  absl::Status CheckPeer(std::string_view peer) const override;
  void Dispatch(const Shipment& shipment, Progress& progress,
                Done<CopyResult> done) override;

 private:
  absl::StatusOr<Client> Connect(const std::string& peer)
      ABSL_LOCKS_EXCLUDED(mutex_);
  absl::StatusOr<CopyResult> Carry(const Shipment& shipment,
                                   Progress& progress);

  Engine& engine_;
  const ServerOptions& options_;
  Budget& requests_;
  Replies& replies_;
  Mutex mutex_;
  std::map<std::string, Client> clients_ ABSL_GUARDED_BY(mutex_);
  // Further shipments wait their turn.
  ThreadPool threads_{16};
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_REMOTE_GRPC_COURIER_H_
