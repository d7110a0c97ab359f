#ifndef PEERCOPY_SERVER_REMOTE_HAUL_H_
#define PEERCOPY_SERVER_REMOTE_HAUL_H_

#include "absl/status/statusor.h"
#include "lib/ops/courier.h"
#include "server/remote/pipeline.h"

namespace peercopy {

// Takes a shipment through the calls that it needs at both ends.
absl::StatusOr<CopyResult> Haul(const Shipment& shipment, Pipeline& pipeline);

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_REMOTE_HAUL_H_
