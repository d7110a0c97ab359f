#ifndef PEERCOPY_SERVER_KEEPER_PING_H_
#define PEERCOPY_SERVER_KEEPER_PING_H_

// Tells whether a keeper's loop is turning, whatever the state of its worker.
// The sockets cannot tell, since only workers accept on them.

#include <sys/signalfd.h>

#include <csignal>
#include <string_view>

namespace peercopy::keeping {

// Ignored by default, so a ping to the wrong process ends nothing.
inline constexpr int kPingSignal = SIGURG;

// Runs `peercopyd --ping PID`, and gives its exit code.
int Ping(std::string_view process);

void AnswerPing(const signalfd_siginfo& ping);

}  // namespace peercopy::keeping

#endif  // PEERCOPY_SERVER_KEEPER_PING_H_
