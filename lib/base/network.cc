#include "lib/base/network.h"

#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>

#include <cerrno>
#include <chrono>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "lib/base/names.h"
#include "lib/base/status.h"
#include "lib/base/unique_fd.h"
#include "peercopy/errors.h"

namespace peercopy {

bool NetworkAddress::loopback() const {
  if (storage.ss_family == AF_INET6) {
    return IN6_IS_ADDR_LOOPBACK(
        &reinterpret_cast<const sockaddr_in6&>(storage).sin6_addr);
  }
  return ntohl(reinterpret_cast<const sockaddr_in&>(storage).sin_addr.s_addr) >>
             24 ==
         IN_LOOPBACKNET;
}

absl::StatusOr<std::pair<std::string, uint16_t>> SplitHostPort(
    std::string_view endpoint) {
  const size_t colon = endpoint.rfind(':');
  std::string_view host = endpoint.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  uint32_t port = 0;
  if (colon == std::string_view::npos || host.empty() ||
      host.find_first_of(bracketed ? "/ " : "/ :[]") !=
          std::string_view::npos ||
      !absl::SimpleAtoi(endpoint.substr(colon + 1), &port) || port == 0 ||
      port > UINT16_MAX) {
    return Error(Reason::kInvalidRequest,
                 "%s is not an address: write HOST:PORT or [IPV6]:PORT, with a "
                 "port from 1 to 65535",
                 Quote(endpoint));
  }
  return std::pair<std::string, uint16_t>(host, port);
}

absl::StatusOr<std::vector<NetworkAddress>> LookUp(std::string_view endpoint) {
  ASSIGN_OR_RETURN(const auto parts, SplitHostPort(endpoint));
  const addrinfo wanted{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error =
          getaddrinfo(parts.first.c_str(), absl::StrCat(parts.second).c_str(),
                      &wanted, &found);
      error != 0) {
    return Error(Reason::kUnreachable, "cannot look up %s: %s",
                 Quote(parts.first), gai_strerror(error));
  }
  const absl::Cleanup release = [found] { freeaddrinfo(found); };
  std::vector<NetworkAddress> addresses;
  for (const addrinfo* next = found; next != nullptr; next = next->ai_next) {
    NetworkAddress& address = addresses.emplace_back();
    address.size = next->ai_addrlen;
    std::memcpy(&address.storage, next->ai_addr, address.size);
  }
  return addresses;
}

absl::Status ProbePort(std::string_view endpoint, Duration patience,
                       absl::FunctionRef<bool()> stopped) {
  constexpr Duration kSlice = std::chrono::milliseconds(50);
  ASSIGN_OR_RETURN(const std::vector<NetworkAddress> addresses,
                   LookUp(endpoint));
  int error = 0;
  for (const NetworkAddress& address : addresses) {
    const UniqueFd fd(socket(address.storage.ss_family,
                             SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    error = fd.valid() && connect(fd.get(), address.get(), address.size) == 0
                ? 0
                : errno;
    const Instant give_up = Clock().Now() + patience / addresses.size();
    while (error == EINPROGRESS) {
      socklen_t size = sizeof error;
      if (AwaitDescriptor(fd.get(), POLLOUT, kSlice)) {
        getsockopt(fd.get(), SOL_SOCKET, SO_ERROR, &error, &size);
      } else if (Clock().Now() >= give_up || stopped()) {
        error = ETIMEDOUT;
      }
    }
    if (error == 0) return absl::OkStatus();
  }
  return absl::ErrnoToStatus(error, endpoint);
}

bool AwaitDescriptor(int fd, short events, Duration timeout) {
  pollfd awaited{.fd = fd, .events = events};
  return poll(&awaited, 1,
              std::chrono::ceil<std::chrono::milliseconds>(timeout).count()) >
         0;
}

}  // namespace peercopy
