#ifndef PEERCOPY_SERVER_KEEPER_REQUESTS_H_
#define PEERCOPY_SERVER_KEEPER_REQUESTS_H_

// What another process can ask of a keeper, whatever the state of its worker.
// It goes by signals, since only workers accept on the sockets.

#include <sys/signalfd.h>

#include <csignal>
#include <set>
#include <string_view>
#include <utility>

namespace peercopy::keeping {

// Ignored by default, so a ping to the wrong process ends nothing.
inline constexpr int kPingSignal = SIGURG;

// Unlike SIGHUP, it is queued, so that no asker is overlooked.
inline int ReloadSignal() { return SIGRTMIN; }

// These run `peercopyd --ping PID` and `peercopyd --reload PID`, and give the
// exit code.
int Ping(std::string_view process);
int Reload(std::string_view process);

void AnswerPing(const signalfd_siginfo& ping);

// The processes that wait to hear how a reload has ended.
class Askers {
 public:
  void Add(const signalfd_siginfo& request);
  void TakeFrom(Askers& others) {
    processes_.merge(std::exchange(others.processes_, {}));
  }
  // And forgets them.
  void Tell(bool reloaded);

 private:
  std::set<pid_t> processes_;
};

}  // namespace peercopy::keeping

#endif  // PEERCOPY_SERVER_KEEPER_REQUESTS_H_
