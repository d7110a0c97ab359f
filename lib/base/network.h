#ifndef PEERCOPY_LIB_BASE_NETWORK_H_
#define PEERCOPY_LIB_BASE_NETWORK_H_

// TCP addresses, written HOST:PORT or [IPV6]:PORT.

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/base/clock.h"

namespace peercopy {

struct NetworkAddress {
  const sockaddr* get() const {
    return reinterpret_cast<const sockaddr*>(&storage);
  }
  bool loopback() const;

  sockaddr_storage storage{};
  socklen_t size = 0;
};

// Checks the spelling, and gives the host and the port.
absl::StatusOr<std::pair<std::string, uint16_t>> SplitHostPort(
    std::string_view endpoint);

// Gives at least one.
absl::StatusOr<std::vector<NetworkAddress>> LookUp(std::string_view endpoint);

// Whether anything accepts connections there within `patience`, and before the
// caller has `stopped`.
absl::Status ProbePort(std::string_view endpoint, Duration patience,
                       absl::FunctionRef<bool()> stopped);

// Whether `fd` had any of `events` within `timeout`.
bool AwaitDescriptor(int fd, short events, Duration timeout);

}  // namespace peercopy

#endif  // PEERCOPY_LIB_BASE_NETWORK_H_
