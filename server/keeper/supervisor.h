#ifndef PEERCOPY_SERVER_KEEPER_SUPERVISOR_H_
#define PEERCOPY_SERVER_KEEPER_SUPERVISOR_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/base/clock.h"
#include "lib/base/unique_fd.h"
#include "server/keeper/protocol.h"
#include "server/keeper/requests.h"
#include "server/keeper/store.h"

namespace peercopy::keeping {

// Keeps one worker running, and holds what it stores.
class Supervisor {
 public:
  // `flags` go to every worker.
  Supervisor(std::string program, std::vector<std::string> flags);

  // Gives the daemon's exit code.
  int Run();

 private:
  struct Child {
    pid_t pid = 0;
    UniqueFd link;
  };

  absl::StatusOr<Child> Spawn(std::string_view task,
                              const UniqueFd& file) const;
  void StartWorker();
  void StartPreparer();
  void AwaitEvents();
  void Answer(Child& child);
  void TakeSignal();
  void Reap();
  void WorkerEnded(int status);
  void Retry(bool failed);
  void AskToLeave(int signal);
  Duration BackOff() const;

  const std::string program_;
  const std::vector<std::string> flags_;
  UniqueFd signals_;
  Store store_;
  // The program that workers run, whatever is at its path by now, and the one
  // whose check is running.
  UniqueFd accepted_;
  UniqueFd candidate_;

  Child worker_;
  Child preparer_;
  std::string_view next_task_ = kStart;
  uint64_t workers_ = 0;
  // How many in a row have failed.
  int failures_ = 0;
  Instant next_start_;

  // These are about the present worker.
  Instant started_;
  size_t verdicts_at_start_ = 0;
  bool ready_ = false;
  bool leaving_ = false;
  std::optional<Instant> kill_at_;

  bool ever_ready_ = false;
  bool upgrade_wanted_ = false;
  // By what they wait for: a check to start, that check, and the next worker.
  Askers before_check_;
  Askers during_check_;
  Askers after_check_;
  // Set once no other worker is to follow.
  std::optional<int> exit_code_;
};

}  // namespace peercopy::keeping

#endif  // PEERCOPY_SERVER_KEEPER_SUPERVISOR_H_
