#ifndef PEERCOPY_SERVER_KEEPER_PROTOCOL_H_
#define PEERCOPY_SERVER_KEEPER_PROTOCOL_H_

// What the keeper and its workers agree on. An upgrade replaces only the
// worker, so this may be added to and never changed.

#include <csignal>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_split.h"
#include "lib/base/keeper.h"
#include "lib/base/packets.h"
#include "lib/base/unique_fd.h"

namespace peercopy::keeping {

inline constexpr char kWorkerProgram[] = "peercopy-worker";

// A worker's first argument. The daemon's own follow it.
// Reads the settings and opens the sockets, for the next worker:
inline constexpr std::string_view kPrepare = "prepare";
// The same, and then serves:
inline constexpr std::string_view kStart = "start";
// These serve what was prepared, after a hand-over or after a failure:
inline constexpr std::string_view kUpgrade = "upgrade";
inline constexpr std::string_view kRecover = "recover";

// A worker's end of a SOCK_SEQPACKET pair.
inline constexpr int kLinkFd = 3;

// Asks the worker to leave for a successor. SIGTERM means that none follows.
inline constexpr int kHandOverSignal = SIGUSR1;

// A packet is one of these, a key, a NUL and a text. Each request is answered
// with kDone, whose text is empty or an error.
enum class Kind : char {
  kPut = 'P',
  kErase = 'E',
  // Answered first with a kPut for each entry.
  kList = 'L',
  // The worker is serving.
  kReady = 'R',
  kDone = 'D',
};

struct Message {
  static Message From(Packet packet) {
    const std::string_view rest = std::string_view(packet.bytes).substr(1);
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(rest, absl::MaxSplits('\0', 1));
    return {static_cast<Kind>(packet.bytes.front()),
            parts.first,
            {parts.second, packet.descriptors.empty()
                               ? UniqueFd()
                               : std::move(packet.descriptors.front())}};
  }

  Kind kind;
  std::string key;
  Kept value;
};

inline absl::Status Send(int link, Kind kind, std::string_view key = {},
                         std::string_view text = {}, int fd = -1) {
  std::string bytes(1, static_cast<char>(kind));
  bytes.append(key).append(1, '\0').append(text);
  return SendPacket(link, bytes, absl::MakeConstSpan(&fd, fd < 0 ? 0 : 1));
}

// The rest of such a key is a path, which the keeper unlinks along with the
// entry.
inline constexpr std::string_view kFileKeys = "file/";
// Why the last worker ended.
inline constexpr std::string_view kFailureKey = "failure";
// How many workers came before this one.
inline constexpr std::string_view kRestartsKey = "restarts";
// These two are in milliseconds: how long after this worker's start the next
// can start, and how long it may take to leave.
inline constexpr std::string_view kBackOffKey = "back-off";
inline constexpr std::string_view kLeavingKey = "leaving";

}  // namespace peercopy::keeping

#endif  // PEERCOPY_SERVER_KEEPER_PROTOCOL_H_
