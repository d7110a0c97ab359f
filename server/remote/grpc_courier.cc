#include "server/remote/grpc_courier.h"

#include <chrono>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "server/remote/haul.h"
#include "server/remote/pipeline.h"

namespace peercopy {
namespace {

constexpr int kAtOncePerPeer = 16;

absl::Status Greet(Peer& peer, const CallOptions& call) {
  ASSIGN_OR_RETURN(const PatientClient reached, peer.Reach(call));
  ASSIGN_OR_RETURN(const ServerInfo info, reached.client().GetServerInfo(call));
  return info.failure.empty() ? absl::OkStatus()
                              : absl::UnavailableError(info.failure);
}

}  // namespace

GrpcCourier::GrpcCourier(Engine& engine, const ServerOptions& options,
                         Budget& requests, Replies& replies)
    : engine_(engine),
      options_(options),
      requests_(requests.limit() / 2, &requests),
      replies_(replies),
      // One more is for DropCancelled().
      carriers_(options.peers.size() * kAtOncePerPeer + 1),
      probers_(options.peers.size()) {
  for (const auto& [name, address] : options.peers) {
    peers_.try_emplace(name, ClientOptions{.endpoint = address,
                                           .threads = options.peer_streams,
                                           .shared_memory = false,
                                           .tenant = engine.account().name(),
                                           .tls = options.tls});
  }
  engine.SetCourier(this);
}

absl::Status GrpcCourier::CheckPeer(std::string_view peer) const {
  if (options_.peers.contains(peer)) return absl::OkStatus();
  return Error(
      Reason::kPeerNotFound,
      "the daemon has no peer named %s; its operator lists them with --peer",
      Quote(peer));
}

void GrpcCourier::NoteCancellation() {
  MutexLock lock(mutex_);
  if (!std::exchange(drop_planned_, true)) {
    carriers_.Post([this] { DropCancelled(); });
  }
}

void GrpcCourier::DropCancelled() {
  std::vector<Order> dropped;
  {
    MutexLock lock(mutex_);
    drop_planned_ = false;
    for (auto& [peer, queue] : queues_) {
      for (Order& order : std::exchange(queue.waiting, {})) {
        if (order.progress->cancelled) {
          dropped.push_back(std::move(order));
        } else {
          queue.waiting.push_back(std::move(order));
        }
      }
    }
  }
  for (Order& order : dropped) order.done(absl::CancelledError());
}

void GrpcCourier::Dispatch(const Shipment& shipment, Progress& progress,
                           Done<CopyResult> done) {
  {
    MutexLock lock(mutex_);
    Queue& queue = queues_[shipment.peer];
    const bool cancelled = progress.cancelled;
    queue.waiting.push_back({&shipment, &progress, std::move(done)});
    if (queue.running < kAtOncePerPeer) {
      ++queue.running;
      return carriers_.Post([this, peer = shipment.peer] { Serve(peer); });
    }
    if (!cancelled) return;
  }
  NoteCancellation();
}

void GrpcCourier::Serve(const std::string& peer) {
  while (true) {
    Order order;
    {
      MutexLock lock(mutex_);
      Queue& queue = queues_[peer];
      if (queue.waiting.empty()) {
        --queue.running;
        return;
      }
      order = std::move(queue.waiting.front());
      queue.waiting.pop_front();
    }
    Carry(std::move(order));
  }
}

void GrpcCourier::Carry(Order order) {
  const Shipment& shipment = *order.shipment;
  // The peer holds on to a silent client for one timeout, and to its leases for
  // another.
  Pipeline pipeline({engine_, requests_, replies_}, peers_.at(shipment.peer),
                    2 * options_.client_timeout, *order.progress);
  absl::StatusOr<CopyResult> delivery = Haul(shipment, pipeline);
  if (!delivery.ok()) {
    return order.done(pipeline.Fail(delivery.status(), shipment.peer));
  }
  delivery->route = Route::kRemote;
  delivery->reason = absl::StrCat(
      shipment.outbound ? "to " : "from ", shipment.peer,
      options_.tls.empty() ? ", over gRPC" : ", over gRPC with mutual TLS");
  // Only room for the next large batch is worth a wait for the peer to tidy up.
  if (std::holds_alternative<BatchSpec>(shipment.what) &&
      delivery->bytes > 32 * kMiB) {
    pipeline.Release();
  }
  order.done(std::move(delivery));
}

void GrpcCourier::Probe(const std::string& peer,
                        std::function<bool()> cancelled,
                        absl::AnyInvocable<void(const absl::Status&)> done) {
  CallOptions call = CallOptions::Timeout(std::chrono::seconds(5));
  call.interrupted = std::move(cancelled);
  probers_.Post(
      [&peer = peers_.at(peer), call, done = std::move(done)]() mutable {
        done(call.interrupted() ? absl::CancelledError("cancelled")
                                : Greet(peer, call));
      });
}

}  // namespace peercopy
