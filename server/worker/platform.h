#ifndef PEERCOPY_SERVER_WORKER_PLATFORM_H_
#define PEERCOPY_SERVER_WORKER_PLATFORM_H_

#include "absl/status/statusor.h"
#include "lib/device/device.h"
#include "server/worker/settings.h"

namespace peercopy {

// Opens the back end that the settings ask for. A broken driver is an error,
// never a reason to use the host back end.
absl::StatusOr<Platform> OpenPlatform(const Settings& settings);

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_WORKER_PLATFORM_H_
