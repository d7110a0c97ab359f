#ifndef PEERCOPY_SERVER_OPTIONS_H_
#define PEERCOPY_SERVER_OPTIONS_H_

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "lib/base/clock.h"
#include "lib/base/names.h"
#include "lib/base/unique_fd.h"
#include "lib/base/units.h"
#include "peercopy/types.h"

namespace peercopy {

// Listening sockets, and who comes in by them.
struct Entrance {
  // Empty if the client's certificate says.
  std::string tenant;
  UniqueFd grpc;
  // The network has none.
  UniqueFd local;
};

struct ServerOptions {
  // What falls to each tenant's socket, and to the network, of something that
  // they share.
  uint64_t ShareOf(uint64_t all) const { return all / (tenants.size() + 1); }
  // Of either kind, at one entrance. A local one takes three descriptors, and
  // some are left for the daemon itself.
  uint64_t max_connections() const {
    return std::clamp<uint64_t>(ShareOf(descriptors) / 5, 2, 4096);
  }
  // A tenant's part of `message_bytes`, with room for the largest batch.
  uint64_t tenant_message_bytes() const {
    return std::max(message_bytes / tenants.size(),
                    std::min(message_bytes, 128 * kMiB));
  }

  // How long a client may ignore pings before its leases end.
  Duration client_timeout = std::chrono::seconds(15);
  // How long pending operations get when the worker leaves.
  Duration grace = std::chrono::seconds(5);
  // For messages on their way in, and as much again for those on their way out.
  uint64_t message_bytes = 256 * kMiB;
  // For clients' connections.
  uint64_t descriptors = 1 << 15;

  std::set<std::string, std::less<>> tenants = {std::string(kOperator)};
  // From a name in a client's certificate to its tenant.
  std::map<std::string, std::string, std::less<>> certificates;
  // From another daemon's name to its HOST:PORT.
  std::map<std::string, std::string, std::less<>> peers;
  // For each copy with one. 0 chooses by the number of cores.
  int peer_streams = 0;
  TlsFiles tls;
  uint64_t worker_restarts = 0;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_OPTIONS_H_
