#include "client/cpp/crew.h"

#include <thread>
#include <vector>

namespace peercopy {

Crew::Crew(const CallOptions& options, uint64_t total)
    : caller_(options),
      total_(total),
      options_{.deadline = options.deadline, .stop = stop_.get_token()} {}

absl::Status Crew::Run(int count, absl::FunctionRef<absl::Status(int)> work) {
  const auto fail = [this](const absl::Status& status) {
    {
      MutexLock lock(mutex_);
      status_.Update(status);
    }
    changed_.NotifyAll();
    stop_.request_stop();
  };
  const auto run = [&](int index) {
    if (const absl::Status status = work(index); !status.ok()) fail(status);
  };
  {
    const std::stop_callback on_stop(
        caller_.stop, [&] { fail(absl::CancelledError("cancelled")); });
    std::vector<std::jthread> threads;
    for (int index = 1; index < count; ++index) {
      threads.emplace_back(run, index);
    }
    run(0);
  }
  MutexLock lock(mutex_);
  return status_;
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
