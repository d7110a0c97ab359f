#include "server/keeper/ping.h"

#include <cerrno>
#include <cstring>
#include <ctime>
#include <iostream>

#include "absl/strings/numbers.h"

namespace peercopy::keeping {

int Ping(std::string_view process) {
  pid_t keeper = 0;
  if (!absl::SimpleAtoi(process, &keeper) || keeper <= 0) {
    std::cerr << "usage: peercopyd --ping PID\n";
    return 2;
  }
  sigset_t answers;
  sigemptyset(&answers);
  sigaddset(&answers, kPingSignal);
  sigprocmask(SIG_BLOCK, &answers, nullptr);
  // Pings that arrive together count as one, hence the repeats. They outlast
  // the five seconds for which a stopped worker can hold up the keeper.
  constexpr timespec kPause{.tv_nsec = 100'000'000};
  constexpr int kTries = 80;
  for (int i = 0; i < kTries; ++i) {
    if (kill(keeper, kPingSignal) != 0) {
      const char* cause = strerror(errno);
      std::cerr << "peercopyd: cannot ping process " << keeper << ": " << cause
                << '\n';
      return 1;
    }
    siginfo_t answer{};
    if (sigtimedwait(&answers, &answer, &kPause) > 0 &&
        answer.si_code == SI_QUEUE && answer.si_pid == keeper) {
      return 0;
    }
  }
  std::cerr << "peercopyd: no keeper answers as process " << keeper << '\n';
  return 1;
}

void AnswerPing(const signalfd_siginfo& ping) {
  // An answer is SI_QUEUE, and so is never answered. A sender outside this PID
  // namespace has no number.
  if (ping.ssi_code != SI_USER || ping.ssi_pid == 0) return;
  sigqueue(static_cast<pid_t>(ping.ssi_pid), kPingSignal, {});
}

}  // namespace peercopy::keeping
