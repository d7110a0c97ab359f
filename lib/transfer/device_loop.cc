#include "lib/transfer/device_loop.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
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
  while (!submitted_.empty()) {
    Tenant& tenant = tenants_.AddJob(submitted_.front().tenant);
    Entries& running =
        tenant.holdings.AddJob(submitted_.front().client).holdings;
    running.splice(running.end(), submitted_, submitted_.begin());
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
  for (const auto serve : {&DeviceLoop::Collect, &DeviceLoop::Issue}) {
    for (Tenant& tenant : tenants_) {
      for (Client& client : tenant.holdings) {
        any_served |= (this->*serve)(tenant, client);
      }
    }
  }
  if (!any_served) return any_admitted;
  for (Tenant& tenant : tenants_) tenant.holdings.Reorder();
  tenants_.Reorder();
  return true;
}

bool DeviceLoop::Collect(Tenant& tenant, Client& client) {
  bool any = false;
  for (auto next = client.holdings.begin(); next != client.holdings.end();) {
    const auto entry = next++;
    any |= Step(entry->job, &Job::Collect);
    any |= TryFinish(tenant, client, entry);
  }
  return any;
}

bool DeviceLoop::Issue(Tenant& tenant, Client& client) {
  // Jobs that moved go to the back, so those that found no room get it next.
  Entries& running = client.holdings;
  Entries moved;
  for (auto next = running.begin(); next != running.end();) {
    const auto entry = next++;
    const double before = entry->job.turns();
    if (!Step(entry->job, &Job::Issue)) continue;
    tenants_.Charge(tenant, entry->job.turns() - before);
    tenant.holdings.Charge(client, entry->job.turns() - before);
    moved.splice(moved.end(), running, entry);
  }
  const bool any = !moved.empty();
  running.splice(running.end(), moved);
  return any;
}

bool DeviceLoop::Step(Job& job, absl::StatusOr<bool> (Job::*step)()) {
  if (health_.failed()) return false;
  const absl::StatusOr<bool> advanced = (job.*step)();
  if (!advanced.ok()) health_.Fail(advanced.status());
  return advanced.value_or(true);
}

bool DeviceLoop::TryFinish(Tenant& tenant, Client& client,
                           Entries::iterator entry) {
  Entries& running = client.holdings;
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
  tenant.holdings.EndJob(client);
  tenants_.EndJob(tenant);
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
    sleeper_.Sleep(tenants_.idle() ? std::nullopt : std::optional(kPause));
  }
  for (const auto& inlet : inlets_) inlet->SetAsleep(false);
  return found;
}

}  // namespace peercopy
