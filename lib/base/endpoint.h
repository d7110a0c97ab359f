#ifndef PEERCOPY_LIB_BASE_ENDPOINT_H_
#define PEERCOPY_LIB_BASE_ENDPOINT_H_

#include <sys/socket.h>
#include <sys/un.h>

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "lib/base/unique_fd.h"

namespace peercopy {

// Empty if it is not set.
std::string_view Environment(const char* name);

// Whether `endpoint` is meant as HOST:PORT.
bool IsOnNetwork(std::string_view endpoint);

// The absolute socket path that `endpoint` ("unix:PATH" or "PATH") stands for.
// An empty one means $PEERCOPY_ENDPOINT, or else a place private to this user.
// The daemon and its clients both call this, and so find each other.
absl::StatusOr<std::string> SocketPath(std::string_view endpoint);

// The local channel's socket, beside the one at `path`.
std::string LocalSocketPath(const std::string& path);

// `path` comes from one of the two above.
sockaddr_un SocketAddress(const std::string& path);
absl::StatusOr<UniqueFd> ConnectToSocket(const std::string& path,
                                         int type = SOCK_STREAM |
                                                    SOCK_NONBLOCK);

// Takes the place of any socket there, and is private to this user. No other
// thread may be making files.
absl::StatusOr<UniqueFd> ListenAt(const std::string& path, int type);

// `path` as a gRPC address.
std::string GrpcAddress(std::string_view path);

}  // namespace peercopy

#endif  // PEERCOPY_LIB_BASE_ENDPOINT_H_
