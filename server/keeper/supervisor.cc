#include "server/keeper/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>

#include "absl/log/log.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace peercopy::keeping {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

std::string Ending(int status) {
  return WIFSIGNALED(status)
             ? absl::StrFormat("died of signal %d (%s)", WTERMSIG(status),
                               strsignal(WTERMSIG(status)))
             : absl::StrCat("exited with code ", WEXITSTATUS(status));
}

UniqueFd OpenProgram(const std::string& path) {
  return UniqueFd(open(path.c_str(), O_PATH | O_CLOEXEC));
}

bool IsAt(const UniqueFd& file, const std::string& path) {
  struct stat held;
  struct stat found;
  return fstat(file.get(), &held) == 0 && stat(path.c_str(), &found) == 0 &&
         held.st_dev == found.st_dev && held.st_ino == found.st_ino;
}

}  // namespace

Supervisor::Supervisor(std::string program, std::vector<std::string> flags)
    : program_(std::move(program)), flags_(std::move(flags)) {
  // Workers inherit all this, so no signal can come too early for one.
  sigset_t taken;
  sigemptyset(&taken);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGTERM, kHandOverSignal,
                           SIGUSR2, kPingSignal, ReloadSignal()}) {
    sigaddset(&taken, signal);
  }
  sigprocmask(SIG_BLOCK, &taken, nullptr);
  signals_ = UniqueFd(signalfd(-1, &taken, SFD_CLOEXEC));
  // Neither a closed log nor a file size limit is worth the buffers.
  for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
}

int Supervisor::Run() {
  while (true) {
    if (!exit_code_) {
      if (worker_.pid == 0 && Clock().Now() >= next_start_) StartWorker();
      if (upgrade_wanted_ && ever_ready_ && preparer_.pid == 0) StartPreparer();
    }
    if (exit_code_ && worker_.pid == 0) return *exit_code_;
    AwaitEvents();
    if (kill_at_ && Clock().Now() >= *kill_at_) {
      LOG(WARNING) << "the worker is late in leaving, and is killed";
      kill(worker_.pid, SIGKILL);
      kill_at_.reset();
    }
  }
}

absl::StatusOr<Supervisor::Child> Supervisor::Spawn(
    std::string_view task, const UniqueFd& file) const {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
    return absl::ErrnoToStatus(errno, "socketpair");
  }
  Child child{.link = UniqueFd(ends[0])};
  const UniqueFd theirs(ends[1]);
  // A stopped worker must not stop the keeper.
  constexpr timeval kPatience{.tv_sec = 5};
  setsockopt(ends[0], SOL_SOCKET, SO_SNDTIMEO, &kPatience, sizeof kPatience);

  std::vector<const char*> arguments = {program_.c_str(), task.data()};
  for (const std::string& flag : flags_) arguments.push_back(flag.c_str());
  arguments.push_back(nullptr);
  const pid_t keeper = getpid();
  child.pid = fork();
  if (child.pid < 0) return absl::ErrnoToStatus(errno, "fork");
  if (child.pid > 0) return child;

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // The path is better while it is right, since a script learns its folder from
  // it. A script also needs the descriptor to stay open.
  const int displaced = file.valid() && !IsAt(file, program_)
                            ? fcntl(file.get(), F_DUPFD, kLinkFd + 1)
                            : -1;
  if (getppid() == keeper && dup2(theirs.get(), kLinkFd) >= 0 &&
      fcntl(kLinkFd, F_SETFD, 0) == 0) {
    char** const argv = const_cast<char**>(arguments.data());
    displaced < 0 ? execv(program_.c_str(), argv)
                  : fexecve(displaced, argv, environ);
  }
  PLOG(ERROR) << "cannot run " << program_;
  _exit(1);
}

void Supervisor::StartWorker() {
  started_ = Clock().Now();
  verdicts_at_start_ = store_.Count(kLinkKeys);
  store_.Note(kRestartsKey, absl::StrCat(workers_++));
  store_.Note(kBackOffKey, absl::StrCat(BackOff() / milliseconds(1)));
  if (!accepted_.valid()) accepted_ = OpenProgram(program_);
  absl::StatusOr<Child> child = Spawn(next_task_, accepted_);
  if (child.ok()) {
    worker_ = *std::move(child);
    return;
  }
  LOG(ERROR) << "cannot start a worker: " << child.status().message();
  Retry(/*failed=*/true);
  if (!ever_ready_) exit_code_ = 1;
}

void Supervisor::StartPreparer() {
  upgrade_wanted_ = false;
  candidate_ = OpenProgram(program_);
  absl::StatusOr<Child> child = Spawn(kPrepare, candidate_);
  LOG_IF(ERROR, !child.ok()) << "cannot upgrade: " << child.status().message();
  during_check_.TakeFrom(before_check_);
  if (!child.ok()) return during_check_.Tell(/*reloaded=*/false);
  preparer_ = *std::move(child);
}

void Supervisor::AwaitEvents() {
  const std::optional<Instant> until =
      worker_.pid == 0 ? next_start_ : kill_at_;
  pollfd awaited[] = {{worker_.link.get(), POLLIN},
                      {preparer_.link.get(), POLLIN},
                      {signals_.get(), POLLIN}};
  const int timeout =
      until
          ? std::max<int>(
                0,
                std::chrono::ceil<milliseconds>(*until - Clock().Now()).count())
          : -1;
  if (poll(awaited, std::size(awaited), timeout) <= 0) return;
  if (awaited[0].revents != 0) Answer(worker_);
  if (awaited[1].revents != 0) Answer(preparer_);
  if (awaited[2].revents != 0) TakeSignal();
}

void Supervisor::Answer(Child& child) {
  absl::StatusOr<Packet> packet = ReceivePacket(child.link.get());
  if (packet.ok()) {
    Message request = Message::From(*std::move(packet));
    if (request.kind == Kind::kReady) {
      ready_ = ever_ready_ = true;
      store_.Note(kFailureKey, "");
      if (!leaving_) after_check_.Tell(/*reloaded=*/true);
    }
    if (store_.Answer(child.link.get(), std::move(request)).ok()) return;
  }
  // It is dying, or will when it finds the link closed.
  child.link = {};
}

void Supervisor::TakeSignal() {
  signalfd_siginfo info;
  if (read(signals_.get(), &info, sizeof info) != sizeof info) return;
  if (info.ssi_signo == SIGCHLD) Reap();
  if (info.ssi_signo == kPingSignal) AnswerPing(info);
  if (info.ssi_signo == SIGHUP ||
      static_cast<int>(info.ssi_signo) == ReloadSignal()) {
    upgrade_wanted_ = true;
    before_check_.Add(info);
  }
  if ((info.ssi_signo == SIGTERM || info.ssi_signo == SIGINT) && !exit_code_) {
    LOG(INFO) << "stopping";
    exit_code_ = 0;
    AskToLeave(SIGTERM);
  }
}

// Only a worker that has been reaped is sure to have no device work left. As
// PID 1, this reaps orphans too.
void Supervisor::Reap() {
  int status = 0;
  for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
    if (pid == worker_.pid) WorkerEnded(status);
    if (pid != preparer_.pid) continue;
    preparer_ = {};
    UniqueFd checked = std::exchange(candidate_, {});
    if (status != 0) {
      LOG(ERROR) << "nothing was upgraded or reloaded: the new worker's check "
                 << Ending(status);
      during_check_.Tell(/*reloaded=*/false);
    } else if (!exit_code_) {
      after_check_.TakeFrom(during_check_);
      LOG(INFO) << "replacing the worker";
      accepted_ = std::move(checked);
      failures_ = 0;
      next_start_ = {};
      AskToLeave(kHandOverSignal);
    }
  }
}

void Supervisor::WorkerEnded(int status) {
  worker_ = {};
  kill_at_.reset();
  const bool was_ready = std::exchange(ready_, false);
  const bool was_asked = std::exchange(leaving_, false);
  if (exit_code_) return;
  if (!ever_ready_) {
    // Another try avoids the link that may have ended this one.
    if (store_.Count(kLinkKeys) > verdicts_at_start_) return;
    LOG_IF(ERROR, WIFSIGNALED(status)) << "the worker " << Ending(status);
    exit_code_ = WIFSIGNALED(status) ? 1 : WEXITSTATUS(status);
    return;
  }
  next_task_ = was_asked ? kUpgrade : kRecover;
  if (was_asked) return;
  after_check_.Tell(/*reloaded=*/false);
  LOG(ERROR) << "the worker " << Ending(status)
             << "; the buffers are kept for the next";
  if (store_.Text(kFailureKey).empty()) {
    store_.Note(kFailureKey, "the last worker " + Ending(status));
  }
  // Being killed is no sign that the next will fail.
  const bool killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
  Retry(!was_ready || (!killed && Clock().Now() - started_ < seconds(60)));
}

void Supervisor::Retry(bool failed) {
  failures_ = failed ? failures_ : 0;
  next_start_ = started_ + BackOff();
  failures_ += failed;
}

void Supervisor::AskToLeave(int signal) {
  if (worker_.pid == 0) return;
  kill(worker_.pid, signal);
  if (std::exchange(leaving_, true)) return;
  int64_t allowed = 0;
  if (!absl::SimpleAtoi(store_.Text(kLeavingKey), &allowed)) allowed = 0;
  kill_at_ = Clock().Now() + milliseconds(allowed);
}

Duration Supervisor::BackOff() const {
  if (failures_ == 0) return {};
  return std::min<Duration>(milliseconds(50 << std::min(failures_, 10)),
                            seconds(30));
}

}  // namespace peercopy::keeping
