#include "server/worker/keeper_link.h"

#include <sys/socket.h>

#include "absl/log/check.h"
#include "absl/strings/numbers.h"
#include "lib/base/status.h"
#include "peercopy/errors.h"

namespace peercopy {

using keeping::Kind;
using keeping::kLinkFd;

bool KeeperLink::Exists() {
  int type = 0;
  socklen_t size = sizeof type;
  return getsockopt(kLinkFd, SOL_SOCKET, SO_TYPE, &type, &size) == 0 &&
         type == SOCK_SEQPACKET;
}

void KeeperLink::Erase(std::string_view key) {
  QCHECK_OK(Ask(Kind::kErase, key).status());
}

absl::StatusOr<KeptMap> KeeperLink::List(std::string_view prefix) {
  return Ask(Kind::kList, prefix);
}

void KeeperLink::AnnounceReady() { QCHECK_OK(Ask(Kind::kReady).status()); }

std::string KeeperLink::Text(std::string_view key) {
  const absl::StatusOr<Kept> kept = Get(key);
  return kept.ok() ? kept->text : "";
}

uint64_t KeeperLink::Number(std::string_view key) {
  uint64_t number = 0;
  return absl::SimpleAtoi(Text(key), &number) ? number : 0;
}

absl::Status KeeperLink::Store(std::string_view key, std::string_view text,
                               int fd) {
  return Ask(Kind::kPut, key, text, fd).status();
}

absl::StatusOr<KeptMap> KeeperLink::Ask(Kind kind, std::string_view key,
                                        std::string_view text, int fd) {
  MutexLock lock(mutex_);
  RETURN_IF_ERROR(Annotate(keeping::Send(kLinkFd, kind, key, text, fd),
                           "cannot reach the keeper"));
  KeptMap found;
  bool whole = true;
  while (true) {
    absl::StatusOr<Packet> packet = ReceivePacket(kLinkFd);
    QCHECK_OK(packet.status()) << "lost the keeper";
    whole &= !packet->lost_descriptors;
    keeping::Message message = keeping::Message::From(*std::move(packet));
    if (message.kind != Kind::kDone) {
      found[message.key.substr(key.size())] = std::move(message.value);
    } else if (!message.value.text.empty()) {
      return MakeError(Reason::kLimitReached, message.value.text);
    } else {
      if (whole) return found;
      return Error(Reason::kLimitReached,
                   "the worker is out of file descriptors");
    }
  }
}

}  // namespace peercopy
