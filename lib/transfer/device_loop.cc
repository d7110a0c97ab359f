#include "lib/transfer/device_loop.h"

#include <pthread.h>

#include <utility>

#include "lib/base/spin.h"
#include "lib/base/status.h"

namespace peercopy {

DeviceLoop::~DeviceLoop() {
  stopping_ = true;
  Wake();
}

void DeviceLoop::Submit(Transfer transfer, Progress& progress, Done done) {
  Entries entry;
  entry.emplace_back(*this, std::move(transfer), progress, std::move(done));
  {
    MutexLock lock(mutex_);
    submitted_.splice(submitted_.end(), entry);
    has_submitted_ = true;
  }
  Wake();
}

absl::Status DeviceLoop::AddInlet(std::shared_ptr<Inlet> inlet) {
  RETURN_IF_ERROR(sleeper_.AddDoorbell(inlet->doorbell()));
  {
    MutexLock lock(mutex_);
    new_inlets_.push_back(std::move(inlet));
    has_submitted_ = true;
  }
  Wake();
  return absl::OkStatus();
}

void DeviceLoop::TakeSubmitted() {
  if (!has_submitted_) return;
  MutexLock lock(mutex_);
  running_.splice(running_.end(), submitted_);
  for (std::shared_ptr<Inlet>& inlet : new_inlets_) {
    inlets_.push_back(std::move(inlet));
  }
  new_inlets_.clear();
  has_submitted_ = false;
}

bool DeviceLoop::PollInlets() {
  bool any = false;
  std::erase_if(inlets_, [&](const std::shared_ptr<Inlet>& inlet) {
    any |= inlet->Poll();
    if (!inlet->closed()) return false;
    sleeper_.RemoveDoorbell(inlet->doorbell());
    return true;
  });
  return any;
}

bool DeviceLoop::Poll() {
  const bool any_admitted = PollInlets() || has_submitted_;
  TakeSubmitted();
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
  return any_admitted || any_moved || any_finished;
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
    Spinner spinner(spin);
    while (!stopping_) {
      if (Poll() || (!spinner.Spin() && Rest())) spinner.Reset();
    }
  });
}

bool DeviceLoop::Rest() {
  constexpr Duration kPause = std::chrono::microseconds(50);
  sleeper_.GetReady();
  for (const auto& inlet : inlets_) inlet->SetAsleep(true);
  // Whatever comes after this last look wakes us.
  const bool found = Poll() || has_submitted_;
  if (!found && !stopping_) {
    sleeper_.Sleep(running_.empty() ? std::nullopt : std::optional(kPause));
  }
  for (const auto& inlet : inlets_) inlet->SetAsleep(false);
  return found;
}

}  // namespace peercopy
