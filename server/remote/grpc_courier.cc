#include "server/remote/grpc_courier.h"

#include "absl/strings/str_cat.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "server/remote/haul.h"
#include "server/remote/pipeline.h"

namespace peercopy {

GrpcCourier::GrpcCourier(Engine& engine, const ServerOptions& options,
                         Budget& requests, Replies& replies)
    : engine_(engine),
      options_(options),
      requests_(requests),
      replies_(replies) {
  engine.SetCourier(this);
}

absl::Status GrpcCourier::CheckPeer(std::string_view peer) const {
  if (options_.peers.contains(peer)) return absl::OkStatus();
  return Error(
      Reason::kPeerNotFound,
      "the daemon has no peer named %s; its operator lists them with --peer",
      Quote(peer));
}

void GrpcCourier::Dispatch(const Shipment& shipment, Progress& progress,
                           Done<CopyResult> done) {
  threads_.Post([this, &shipment, &progress, done = std::move(done)]() mutable {
    done(Carry(shipment, progress));
  });
}

absl::StatusOr<Client> GrpcCourier::Connect(const std::string& peer) {
  {
    MutexLock lock(mutex_);
    if (const auto found = clients_.find(peer); found != clients_.end()) {
      return found->second;
    }
  }
  ASSIGN_OR_RETURN(Client client,
                   Client::Connect({.endpoint = options_.peers.at(peer),
                                    .shared_memory = false,
                                    .tenant = engine_.account().name(),
                                    .tls = options_.tls}));
  MutexLock lock(mutex_);
  return clients_.try_emplace(peer, std::move(client)).first->second;
}

absl::StatusOr<CopyResult> GrpcCourier::Carry(const Shipment& shipment,
                                              Progress& progress) {
  if (progress.cancelled) return absl::CancelledError();
  const absl::StatusOr<Client> peer = Connect(shipment.peer);
  if (!peer.ok()) {
    return Error(Reason::kPeerUnreachable, "peer %s: %s", Quote(shipment.peer),
                 peer.status().message());
  }
  // The peer holds on to a silent client for one timeout, and this end notices
  // within the second.
  Pipeline pipeline({engine_, requests_, replies_}, *peer,
                    2 * options_.client_timeout, progress);
  absl::StatusOr<CopyResult> delivery = Haul(shipment, pipeline);
  if (!delivery.ok()) {
    return pipeline.Explain(delivery.status(), shipment.peer,
                            std::get_if<CopySpec>(&shipment.what));
  }
  delivery->route = Route::kRemote;
  delivery->reason = absl::StrCat(
      shipment.outbound ? "to " : "from ", shipment.peer,
      options_.tls.empty() ? ", over gRPC" : ", over gRPC with mutual TLS");
  return delivery;
}

}  // namespace peercopy
