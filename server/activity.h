#ifndef PEERCOPY_SERVER_ACTIVITY_H_
#define PEERCOPY_SERVER_ACTIVITY_H_

#include "peercopy/v1/monitoring.pb.h"
#include "server/tenants.h"

namespace peercopy {

// What the tenant of `viewer` may see: the operator everything, and any other
// nothing that depends on another tenant.
v1::Activity GatherActivity(const Tenants& tenants, Engine& viewer);

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_ACTIVITY_H_
