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

}  // namespace peercopy
