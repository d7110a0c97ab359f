// Device numbers differ between processes, so only UUIDs go on the wire.

#ifndef PEERCOPY_CLIENT_CPP_PLACEMENT_H_
#define PEERCOPY_CLIENT_CPP_PLACEMENT_H_

#include <string>

#include "absl/status/statusor.h"
#include "client/cpp/connection.h"

namespace peercopy {

// Turns "cuda:N" into that GPU's UUID, and checks anything else as a name.
absl::StatusOr<std::string> ResolveKernel(const std::string& kernel);

// `buffer` with its name checked and its kernel resolved.
absl::StatusOr<NewBuffer> Resolve(NewBuffer buffer);

// The caller's own GPU, or empty where the daemon's first device will do.
absl::StatusOr<std::string> DefaultKernel(Connection& connection,
                                          const CallOptions& options);

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_PLACEMENT_H_
