#include "client/cpp/crew.h"

#include <thread>
#include <vector>

#include "client/cpp/waiting.h"

namespace peercopy {

Crew::Crew(const CallOptions& options, uint64_t total)
    : caller_(options),
      total_(total),
      options_(
          ForSteps({.deadline = options.deadline, .stop = stop_.get_token()})) {
}

absl::Status Crew::Run(int count, bool brief,
                       absl::FunctionRef<absl::Status(int)> work) {
  if (brief) {
    options_ = ForSteps(caller_);
    return work(0);
  }
  int running = count;
  const auto run = [&](int index) {
    if (const absl::Status status = work(index); !status.ok()) Fail(status);
    MutexLock lock(mutex_);
    if (--running == 0) ended_.NotifyOne();
  };
  {
    const std::stop_callback on_stop(
        caller_.stop, [this] { Fail(absl::CancelledError("cancelled")); });
    std::vector<std::jthread> threads;
    // This thread works too, unless it must be free to ask for interruptions.
    const bool watches = caller_.interrupted != nullptr;
    for (int index = watches ? 0 : 1; index < count; ++index) {
      threads.emplace_back(run, index);
    }
    if (!watches) {
      run(0);
    } else if (const absl::Status waited = WaitUntil(
                   mutex_, ended_, [&] { return running == 0; }, caller_);
               !waited.ok()) {
      Fail(waited);
    }
  }
  MutexLock lock(mutex_);
  return status_;
}

void Crew::Fail(const absl::Status& status) {
  {
    MutexLock lock(mutex_);
    status_.Update(status);
  }
  changed_.NotifyAll();
  stop_.request_stop();
}

void Crew::Moved(uint64_t bytes) {
  {
    MutexLock lock(mutex_);
    moved_ += bytes;
  }
  changed_.NotifyAll();
  if (!caller_.progress) return;
  MutexLock one_at_a_time(reporting_);
  caller_.progress(moved(), total_);
}

uint64_t Crew::moved() const {
  MutexLock lock(mutex_);
  return moved_;
}

absl::Status Crew::AwaitMoved(uint64_t bytes) {
  MutexLock lock(mutex_);
  while (moved_ < bytes && status_.ok()) changed_.Wait(mutex_);
  return status_;
}

}  // namespace peercopy
