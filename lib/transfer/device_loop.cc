#include "lib/transfer/device_loop.h"

#include <pthread.h>

#include <utility>

#include "lib/base/status.h"

namespace peercopy {

DeviceLoop::~DeviceLoop() {
  MutexLock lock(mutex_);
  stopping_ = true;
  wake_.NotifyOne();
}

void DeviceLoop::Submit(Transfer transfer, Progress& progress, Done done) {
  Entries entry;
  entry.emplace_back(*this, std::move(transfer), progress, std::move(done));
  {
    MutexLock lock(mutex_);
    submitted_.splice(submitted_.end(), entry);
    has_submitted_ = true;
  }
  wake_.NotifyOne();
}

bool DeviceLoop::Poll() {
  if (has_submitted_) {
    MutexLock lock(mutex_);
    running_.splice(running_.end(), submitted_);
    has_submitted_ = false;
  }
  // Jobs that moved go to the back, so those that found no room get it next.
  Entries moved;
  bool any_finished = false;
  for (auto next = running_.begin(); next != running_.end();) {
    const auto entry = next++;
    const bool advanced = Advance(entry->job);
    if (TryFinish(entry)) {
      any_finished = true;
    } else if (advanced) {
      moved.splice(moved.end(), running_, entry);
    }
  }
  const bool any_moved = !moved.empty();
  running_.splice(running_.end(), moved);
  return any_moved || any_finished;
}

bool DeviceLoop::Advance(Job& job) {
  if (health_.failed()) return false;
  const absl::StatusOr<bool> advanced = job.Advance();
  if (!advanced.ok()) health_.Fail(advanced.status());
  return advanced.value_or(true);
}

bool DeviceLoop::TryFinish(Entries::iterator entry) {
  Job& job = entry->job;
  absl::Status status = health_.status();
  if (status.ok() ? !job.finished() : job.cpu_busy()) return false;
  Done done = std::move(entry->done);
  if (status.ok()) {
    if (!job.complete()) status = MakeError(Reason::kCancelled, "cancelled");
    running_.erase(entry);
  } else {
    job.Abandon();
    abandoned_.splice(abandoned_.end(), running_, entry);
  }
  done(std::move(status));
  return true;
}

void DeviceLoop::StartThread(Duration spin) {
  thread_ = std::jthread([this, spin] {
    pthread_setname_np(pthread_self(), "device loop");
    Clock clock;
    Instant last_progress = clock.Now();
    while (true) {
      if (Poll()) {
        last_progress = clock.Now();
      } else if (clock.Now() - last_progress < spin) {
        std::this_thread::yield();
      } else if (!Rest()) {
        return;
      }
    }
  });
}

bool DeviceLoop::Rest() {
  constexpr Duration kPause = std::chrono::microseconds(50);
  MutexLock lock(mutex_);
  if (stopping_ || !submitted_.empty()) return !stopping_;
  if (running_.empty()) {
    wake_.Wait(mutex_);
  } else {
    wake_.WaitFor(mutex_, kPause);
  }
  return true;
}

}  // namespace peercopy
