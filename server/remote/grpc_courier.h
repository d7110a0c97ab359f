#ifndef PEERCOPY_SERVER_REMOTE_GRPC_COURIER_H_
#define PEERCOPY_SERVER_REMOTE_GRPC_COURIER_H_

#include <deque>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "lib/base/executor.h"
#include "lib/base/mutex.h"
#include "lib/ops/courier.h"
#include "lib/ops/engine.h"
#include "server/options.h"
#include "server/remote/peer.h"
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
  void NoteCancellation() override;
  void Dispatch(const Shipment& shipment, Progress& progress,
                Done<CopyResult> done) override ABSL_LOCKS_EXCLUDED(mutex_);

  // Says, within seconds, whether one of the peers serves this tenant.
  void Probe(const std::string& peer, std::function<bool()> cancelled,
             absl::AnyInvocable<void(const absl::Status&)> done);

 private:
  struct Order {
    const Shipment* shipment;
    Progress* progress;
    Done<CopyResult> done;
  };
  // Each peer has its own, so that a dead one holds up no other's.
  struct Queue {
    std::deque<Order> waiting;
    int running = 0;
  };

  // Carries a peer's orders until none is waiting.
  void Serve(const std::string& peer) ABSL_LOCKS_EXCLUDED(mutex_);
  void Carry(Order order);
  void DropCancelled() ABSL_LOCKS_EXCLUDED(mutex_);

  Engine& engine_;
  const ServerOptions& options_;
  // A share, so that pulls leave room for the tenant's other writes.
  Budget requests_;
  Replies& replies_;
  std::map<std::string, Peer> peers_;
  Mutex mutex_;
  std::map<std::string, Queue> queues_ ABSL_GUARDED_BY(mutex_);
  bool drop_planned_ ABSL_GUARDED_BY(mutex_) = false;
  ThreadPool carriers_;
  ThreadPool probers_;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_REMOTE_GRPC_COURIER_H_
