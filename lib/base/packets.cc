#include "lib/base/packets.h"

#include <sys/socket.h>

#include <cerrno>
#include <cstring>
#include <string>

namespace peercopy {
namespace {

struct alignas(cmsghdr) Control {
  char bytes[CMSG_SPACE(kMaxDescriptors * sizeof(int))];
};

}  // namespace

absl::Status SendPacket(int socket, std::string_view bytes,
                        absl::Span<const int> descriptors) {
  if (descriptors.size() > kMaxDescriptors || bytes.size() > kMaxPacketBytes) {
    return absl::InvalidArgumentError("a packet is too large");
  }
  iovec part{const_cast<char*>(bytes.data()), bytes.size()};
  msghdr packet{.msg_iov = &part, .msg_iovlen = 1};
  Control control{};
  if (!descriptors.empty()) {
    const size_t size = descriptors.size() * sizeof(int);
    packet.msg_control = control.bytes;
    packet.msg_controllen = CMSG_SPACE(size);
    cmsghdr* header = CMSG_FIRSTHDR(&packet);
    *header = {.cmsg_len = CMSG_LEN(size),
               .cmsg_level = SOL_SOCKET,
               .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(header), descriptors.data(), size);
  }
  if (TEMP_FAILURE_RETRY(sendmsg(socket, &packet, MSG_NOSIGNAL)) < 0) {
    return absl::ErrnoToStatus(errno, "sendmsg");
  }
  return absl::OkStatus();
}

absl::StatusOr<Packet> ReceivePacket(int socket) {
  char bytes[kMaxPacketBytes];
  iovec part{bytes, sizeof bytes};
  Control control;
  msghdr packet{.msg_iov = &part,
                .msg_iovlen = 1,
                .msg_control = control.bytes,
                .msg_controllen = sizeof control};
  const ssize_t size =
      TEMP_FAILURE_RETRY(recvmsg(socket, &packet, MSG_CMSG_CLOEXEC));
  if (size < 0) return absl::ErrnoToStatus(errno, "recvmsg");

  std::vector<UniqueFd> descriptors;
  const cmsghdr* header = CMSG_FIRSTHDR(&packet);
  if (header != nullptr && header->cmsg_level == SOL_SOCKET &&
      header->cmsg_type == SCM_RIGHTS) {
    for (size_t at = 0; CMSG_LEN(at) < header->cmsg_len; at += sizeof(int)) {
      int fd;
      std::memcpy(&fd, CMSG_DATA(header) + at, sizeof fd);
      descriptors.emplace_back(fd);
    }
  }
  if (size == 0) return absl::UnavailableError("the connection was closed");
  if ((packet.msg_flags & MSG_TRUNC) != 0) {
    return absl::DataLossError("a packet is too large");
  }
  return Packet{std::string(bytes, size), std::move(descriptors),
                (packet.msg_flags & MSG_CTRUNC) != 0};
}

}  // namespace peercopy
