// The local channel's packets: one message each, with descriptors.

#ifndef PEERCOPY_LIB_WIRE_LOCAL_SOCKET_H_
#define PEERCOPY_LIB_WIRE_LOCAL_SOCKET_H_

#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "google/protobuf/message_lite.h"
#include "lib/base/packets.h"
#include "lib/base/unique_fd.h"

namespace peercopy::wire {

// As in lib/base/packets.h.
absl::Status SendPacket(int socket,
                        const google::protobuf::MessageLite& message,
                        absl::Span<const int> descriptors = {});

absl::StatusOr<std::vector<UniqueFd>> ReceivePacket(
    int socket, google::protobuf::MessageLite& message);

}  // namespace peercopy::wire

#endif  // PEERCOPY_LIB_WIRE_LOCAL_SOCKET_H_
