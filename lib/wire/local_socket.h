// The local channel's packets: one message each, with descriptors.

#ifndef PEERCOPY_LIB_WIRE_LOCAL_SOCKET_H_
#define PEERCOPY_LIB_WIRE_LOCAL_SOCKET_H_

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "google/protobuf/message_lite.h"
#include "lib/base/unique_fd.h"

namespace peercopy::wire {

// What Linux passes in one message.
inline constexpr size_t kMaxDescriptors = 253;

// Waits only if the socket is a blocking one.
absl::Status SendPacket(int socket,
                        const google::protobuf::MessageLite& message,
                        absl::Span<const int> descriptors = {});

// The end of the connection is an error too. Descriptors that this process has
// no room for are missing from the result.
absl::StatusOr<std::vector<UniqueFd>> ReceivePacket(
    int socket, google::protobuf::MessageLite& message);

}  // namespace peercopy::wire

#endif  // PEERCOPY_LIB_WIRE_LOCAL_SOCKET_H_
