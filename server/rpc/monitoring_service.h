#ifndef PEERCOPY_SERVER_RPC_MONITORING_SERVICE_H_
#define PEERCOPY_SERVER_RPC_MONITORING_SERVICE_H_

#include "peercopy/v1/monitoring.grpc.pb.h"
#include "server/rpc/gate.h"
#include "server/tenants.h"

namespace peercopy {

// Shows whomever the gate admits what they may see.
class MonitoringService final : public v1::MonitoringService::CallbackService {
 public:
  MonitoringService(const Gate& gate, const Tenants& tenants)
      : gate_(gate), tenants_(tenants) {}

  Reactor* GetActivity(CallContext* context,
                       const v1::GetActivityRequest* request,
                       v1::GetActivityResponse* response) override;

  Reactor* CheckPeers(CallContext* context,
                      const v1::CheckPeersRequest* request,
                      v1::CheckPeersResponse* response) override;

 private:
  const Gate& gate_;
  const Tenants& tenants_;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_RPC_MONITORING_SERVICE_H_
