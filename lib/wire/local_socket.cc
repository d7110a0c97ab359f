#include "lib/wire/local_socket.h"

#include "lib/base/status.h"

namespace peercopy::wire {

absl::Status SendPacket(int socket,
                        const google::protobuf::MessageLite& message,
                        absl::Span<const int> descriptors) {
  return peercopy::SendPacket(socket, message.SerializeAsString(), descriptors);
}

absl::StatusOr<std::vector<UniqueFd>> ReceivePacket(
    int socket, google::protobuf::MessageLite& message) {
  ASSIGN_OR_RETURN(Packet packet, peercopy::ReceivePacket(socket));
  if (!message.ParseFromString(packet.bytes)) {
    return absl::DataLossError("a packet is malformed");
  }
  return std::move(packet.descriptors);
}

}  // namespace peercopy::wire
