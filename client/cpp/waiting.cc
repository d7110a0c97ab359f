#include "client/cpp/waiting.h"

#include <algorithm>

#include "client/cpp/fork_guard.h"
#include "lib/base/status.h"

namespace peercopy {

absl::Status CheckCall(const CallOptions& options) {
  RETURN_IF_ERROR(CheckNotForked());
  if (options.stop.stop_requested()) return absl::CancelledError("cancelled");
  if (options.deadline &&
      *options.deadline <= std::chrono::system_clock::now()) {
    return absl::DeadlineExceededError("the deadline passed");
  }
  return absl::OkStatus();
}

absl::Status PollCall(const CallOptions& options) {
  RETURN_IF_ERROR(CheckCall(options));
  return options.interrupted && options.interrupted()
             ? absl::CancelledError("interrupted")
             : absl::OkStatus();
}

absl::Status WaitInSlices(const CallOptions& options,
                          absl::FunctionRef<bool(Duration)> wait) {
  RETURN_IF_ERROR(CheckNotForked());
  while (true) {
    Duration slice = std::chrono::hours(1);
    if (options.interrupted || options.stop.stop_possible()) {
      slice = std::chrono::milliseconds(50);
    }
    if (options.deadline) {
      slice = std::clamp<Duration>(
          *options.deadline - std::chrono::system_clock::now(), {}, slice);
    }
    if (wait(slice)) return absl::OkStatus();
    RETURN_IF_ERROR(PollCall(options));
  }
}

absl::Status WaitUntil(Mutex& mutex, CondVar& changed,
                       absl::FunctionRef<bool()> condition,
                       const CallOptions& options) {
  return WaitInSlices(options, [&](Duration slice) {
    MutexLock lock(mutex);
    if (!condition()) changed.WaitFor(mutex, slice);
    return condition();
  });
}

CallOptions ForSteps(const CallOptions& options) {
  CallOptions steps{.deadline = options.deadline,
                    .stop = options.stop,
                    .interrupted = options.interrupted};
  steps.after.emplace();
  return steps;
}

CallOptions ForCleanUp() {
  return ForSteps(CallOptions::Timeout(std::chrono::seconds(2)));
}

}  // namespace peercopy
