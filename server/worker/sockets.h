#ifndef PEERCOPY_SERVER_WORKER_SOCKETS_H_
#define PEERCOPY_SERVER_WORKER_SOCKETS_H_

// The listening sockets, which the keeper holds so that clients wait for a
// worker and are not turned away.

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/base/keeper.h"
#include "server/worker/settings.h"

namespace peercopy {

// Opens those that the settings ask for and the keeper lacks, and calls
// `commit`; then closes those that are no longer wanted. A failure before that
// leaves the keeper as it was.
absl::Status PrepareSockets(const Settings& settings, Keeper& keeper,
                            absl::FunctionRef<absl::Status()> commit);

absl::StatusOr<std::vector<Entrance>> TakeSockets(const Settings& settings,
                                                  Keeper& keeper);

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_WORKER_SOCKETS_H_
