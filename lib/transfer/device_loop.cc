#include "lib/transfer/device_loop.h"

#include <pthread.h>

#include <algorithm>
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
  for (; !submitted_.empty(); ++running_) {
    Client*& client = clients_by_key_[submitted_.front().client];
    if (client == nullptr) {
      const auto ahead = std::find_if(
          clients_.rbegin(), clients_.rend(),
          [this](const Client& other) { return other.turns <= fair_share_; });
      client = &*clients_.emplace(ahead.base(), submitted_.front().client,
                                  fair_share_);
    }
    active_clients_ += client->running.empty();
    client->running.splice(client->running.end(), submitted_,
                           submitted_.begin());
  }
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
  bool any_served = false;
  // All the room comes free first, so that no job just takes back its own.
  for (Client& client : clients_) any_served |= Collect(client);
  for (Client& client : clients_) any_served |= Issue(client);
  if (any_served) Reorder();
  return any_admitted || any_served;
}

bool DeviceLoop::Collect(Client& client) {
  bool any = false;
  for (auto next = client.running.begin(); next != client.running.end();) {
    const auto entry = next++;
    any |= Step(entry->job, &Job::Collect);
    any |= TryFinish(client.running, entry);
  }
  return any;
}

bool DeviceLoop::Issue(Client& client) {
  // Jobs that moved go to the back, so those that found no room get it next.
  Entries moved;
  for (auto next = client.running.begin(); next != client.running.end();) {
    const auto entry = next++;
    const double before = entry->job.turns();
    if (!Step(entry->job, &Job::Issue)) continue;
    client.turns += entry->job.turns() - before;
    fair_share_ += (entry->job.turns() - before) / active_clients_;
    moved.splice(moved.end(), client.running, entry);
  }
  const bool any = !moved.empty();
  client.running.splice(client.running.end(), moved);
  return any;
}

void DeviceLoop::Reorder() {
  if (running_ == 0) fair_share_ = 0;
  // Clients on different engines drift apart, which must not starve either of
  // them for long once they meet on one.
  constexpr double kMostDrift = 64;
  for (Client& client : clients_) {
    client.turns = std::clamp(client.turns, fair_share_ - kMostDrift,
                              fair_share_ + kMostDrift);
  }
  // Between its transfers, a client is remembered only while it is ahead.
  std::erase_if(clients_, [this](const Client& client) {
    return client.running.empty() &&
           (running_ == 0 || client.turns <= fair_share_) &&
           clients_by_key_.erase(client.key) > 0;
  });
  const auto fewer_turns = [](const Client& a, const Client& b) {
    return a.turns < b.turns;
  };
  if (!std::ranges::is_sorted(clients_, fewer_turns)) {
    clients_.sort(fewer_turns);
  }
}

bool DeviceLoop::Step(Job& job, absl::StatusOr<bool> (Job::*step)()) {
  if (health_.failed()) return false;
  const absl::StatusOr<bool> advanced = (job.*step)();
  if (!advanced.ok()) health_.Fail(advanced.status());
  return advanced.value_or(true);
}

bool DeviceLoop::TryFinish(Entries& running, Entries::iterator entry) {
  Job& job = entry->job;
  absl::Status status = health_.status();
  if (status.ok() ? !job.finished() : job.cpu_busy()) return false;
  Done done = std::move(entry->done);
  if (status.ok()) {
    if (!job.complete()) status = MakeError(Reason::kCancelled, "cancelled");
    running.erase(entry);
  } else {
    job.Abandon();
    abandoned_.splice(abandoned_.end(), running, entry);
  }
  --running_;
  active_clients_ -= running.empty();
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
    sleeper_.Sleep(running_ == 0 ? std::nullopt : std::optional(kPause));
  }
  for (const auto& inlet : inlets_) inlet->SetAsleep(false);
  return found;
}

}  // namespace peercopy
