#include "server/rpc/monitoring_service.h"

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/activity.h"

namespace peercopy {

Reactor* MonitoringService::GetActivity(
    CallContext* context, const v1::GetActivityRequest* /*request*/,
    v1::GetActivityResponse* response) {
  const absl::StatusOr<Tenant*> tenant = gate_.Admit(*context);
  const absl::Status serving =
      tenant.ok() ? (*tenant)->engine.status() : tenant.status();
  if (serving.ok()) {
    *response->mutable_activity() = GatherActivity(tenants_, (*tenant)->engine);
  }
  return Answer(context, serving);
}

Reactor* MonitoringService::CheckPeers(CallContext* context,
                                       const v1::CheckPeersRequest* /*request*/,
                                       v1::CheckPeersResponse* response) {
  const absl::StatusOr<Tenant*> tenant = gate_.Admit(*context);
  if (!tenant.ok()) return Answer(context, tenant.status());
  Reactor* const reactor = context->DefaultReactor();
  // The last probe to let go of it sends the reply.
  const std::shared_ptr<Reactor> reply(
      reactor, [](Reactor* ended) { ended->Finish(grpc::Status::OK); });
  for (const auto& [name, address] : tenants_.options().peers) {
    v1::CheckPeersResponse::Peer* const peer = response->add_peers();
    peer->set_name(name);
    (*tenant)->service.courier().Probe(
        name, [context] { return context->IsCancelled(); },
        [peer, reply](const absl::Status& status) {
          peer->set_failure(status.message());
        });
  }
  return reactor;
}

}  // namespace peercopy
