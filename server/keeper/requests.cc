#include "server/keeper/requests.h"

#include <cerrno>
#include <cstring>
#include <ctime>
#include <iostream>
#include <optional>

#include "absl/strings/numbers.h"

namespace peercopy::keeping {

namespace {

// Ignored by default too, in case the asker's number has been reused.
constexpr int kReloadedSignal = SIGWINCH;

// Waits a tenth of a second for the value that `keeper` queues with `signal`.
class Answers {
 public:
  Answers(pid_t keeper, int signal) : keeper_(keeper) {
    sigemptyset(&signals_);
    sigaddset(&signals_, signal);
    sigprocmask(SIG_BLOCK, &signals_, nullptr);
  }

  std::optional<int> Next() const {
    constexpr timespec kPause{.tv_nsec = 100'000'000};
    siginfo_t answer{};
    if (sigtimedwait(&signals_, &answer, &kPause) > 0 &&
        answer.si_code == SI_QUEUE && answer.si_pid == keeper_) {
      return answer.si_value.sival_int;
    }
    return std::nullopt;
  }

 private:
  const pid_t keeper_;
  sigset_t signals_;
};

// 0 if it is no process's number.
pid_t ParseProcess(std::string_view text) {
  pid_t process = 0;
  return absl::SimpleAtoi(text, &process) && process > 0 ? process : 0;
}

}  // namespace

int Ping(std::string_view process) {
  const pid_t keeper = ParseProcess(process);
  if (keeper == 0) {
    std::cerr << "usage: peercopyd --ping PID, or peercopyd --reload PID\n";
    return 2;
  }
  const Answers answers(keeper, kPingSignal);
  // Pings that arrive together count as one, hence the repeats. They outlast
  // the five seconds for which a stopped worker can hold up the keeper.
  constexpr int kTries = 80;
  for (int i = 0; i < kTries; ++i) {
    if (kill(keeper, kPingSignal) != 0) {
      const char* cause = strerror(errno);
      std::cerr << "peercopyd: cannot ping process " << keeper << ": " << cause
                << '\n';
      return 1;
    }
    if (answers.Next()) return 0;
  }
  std::cerr << "peercopyd: no keeper answers as process " << keeper << '\n';
  return 1;
}

int Reload(std::string_view process) {
  // The signal would end a process that is no keeper.
  if (const int pinged = Ping(process); pinged != 0) return pinged;
  const pid_t keeper = ParseProcess(process);
  const Answers answers(keeper, kReloadedSignal);
  std::optional<int> reloaded;
  for (int sent = sigqueue(keeper, ReloadSignal(), {}); sent == 0 && !reloaded;
       sent = kill(keeper, 0)) {
    reloaded = answers.Next();
  }
  if (reloaded == 1) return 0;
  std::cerr << "peercopyd: the reload failed, and the daemon's log says why\n";
  return 1;
}

void Askers::Add(const signalfd_siginfo& request) {
  if (request.ssi_code != SI_QUEUE || request.ssi_pid == 0) return;
  processes_.insert(static_cast<pid_t>(request.ssi_pid));
}

void Askers::Tell(bool reloaded) {
  for (const pid_t asker : std::exchange(processes_, {})) {
    sigqueue(asker, kReloadedSignal, {.sival_int = reloaded ? 1 : 0});
  }
}

void AnswerPing(const signalfd_siginfo& ping) {
  // An answer is SI_QUEUE, and so is never answered. A sender outside this PID
  // namespace has no number.
  if (ping.ssi_code != SI_USER || ping.ssi_pid == 0) return;
  sigqueue(static_cast<pid_t>(ping.ssi_pid), kPingSignal, {});
}

}  // namespace peercopy::keeping
