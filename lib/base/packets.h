// Messages with descriptors, over a SOCK_SEQPACKET socket.

#ifndef PEERCOPY_LIB_BASE_PACKETS_H_
#define PEERCOPY_LIB_BASE_PACKETS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "lib/base/unique_fd.h"

namespace peercopy {

// What Linux passes in one message.
inline constexpr size_t kMaxDescriptors = 253;
inline constexpr size_t kMaxPacketBytes = 8192;

struct Packet {
  std::string bytes;
  // Those that this process had no room for are missing.
  std::vector<UniqueFd> descriptors;
  bool lost_descriptors = false;
};

// These wait only if the socket is a blocking one. A packet is never empty, and
// the end of the connection is an error too.
absl::Status SendPacket(int socket, std::string_view bytes,
                        absl::Span<const int> descriptors = {});
absl::StatusOr<Packet> ReceivePacket(int socket);

}  // namespace peercopy

#endif  // PEERCOPY_LIB_BASE_PACKETS_H_
