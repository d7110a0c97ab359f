#ifndef PEERCOPY_LIB_BASE_ENDPOINT_H_
#define PEERCOPY_LIB_BASE_ENDPOINT_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "lib/base/unique_fd.h"

namespace peercopy {

// The absolute socket path that `endpoint` ("unix:PATH" or "PATH") stands for.
// An empty one means $PEERCOPY_ENDPOINT, or else a place private to this user.
// The daemon and its clients both call this, and so find each other.
absl::StatusOr<std::string> SocketPath(std::string_view endpoint);

// Connects to a stream socket without waiting. `path` comes from SocketPath().
absl::StatusOr<UniqueFd> ConnectToSocket(const std::string& path);

// `path` as a gRPC address.
std::string GrpcAddress(std::string_view path);

}  // namespace peercopy

#endif  // PEERCOPY_LIB_BASE_ENDPOINT_H_
