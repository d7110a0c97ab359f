#ifndef PEERCOPY_SERVER_WORKER_PREPARATION_H_
#define PEERCOPY_SERVER_WORKER_PREPARATION_H_

// What is checked and kept before a worker serves, so that a mistake in new
// settings never costs the old worker its place.

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/device/device.h"
#include "lib/transfer/account.h"
#include "server/worker/keeper_link.h"
#include "server/worker/settings.h"

namespace peercopy {

// Checks the settings, opens their sockets and leaves both with the keeper.
absl::Status Prepare(const Settings& settings, KeeperLink& keeper);

// The config file as it was then. A recovery does not depend on what has been
// done to it since.
absl::StatusOr<std::string> PreparedConfig(KeeperLink& keeper);

// Lets later preparations check the tenants' devices without touching them.
absl::Status NoteDevices(const Platform& platform, KeeperLink& keeper);

// Checks the settings that depend on the noted devices.
absl::Status CheckAgainstDevices(const Settings& settings, KeeperLink& keeper);

// The tenant's quota, with its devices looked up.
absl::StatusOr<Quota> ResolveQuota(const TenantSettings& tenant,
                                   KeeperLink& keeper);

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_WORKER_PREPARATION_H_
