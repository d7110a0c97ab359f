#ifndef PEERCOPY_LIB_TRANSFER_DEVICE_LOOP_H_
#define PEERCOPY_LIB_TRANSFER_DEVICE_LOOP_H_

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/base/clock.h"
#include "lib/base/executor.h"
#include "lib/base/mutex.h"
#include "lib/memory/staging_pool.h"
#include "lib/transfer/fair_queue.h"
#include "lib/transfer/health.h"
#include "lib/transfer/inlet.h"
#include "lib/transfer/job.h"
#include "lib/transfer/sleeper.h"

namespace peercopy {

// Runs one device's transfers chunk by chunk. Room on the device goes first to
// the tenant, and then to its client, that has lately had least of it.
class DeviceLoop {
 public:
  // Called on the loop once the transfer's memory is quiet, or after a fatal
  // error, when that memory is kept from reuse instead.
  using Done = absl::AnyInvocable<void(absl::Status)>;

  DeviceLoop(Workshop workshop, Health& health)
      : workshop_(std::move(workshop)), health_(health) {}
  // Nothing may be running any more.
  ~DeviceLoop();

  // Thread safe. `progress` must last until `done` is called.
  void Submit(Transfer transfer, Progress& progress, Done done)
      ABSL_LOCKS_EXCLUDED(mutex_);

  // Thread safe. The loop polls `inlet` until that is closed.
  absl::Status AddInlet(std::shared_ptr<Inlet> inlet)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void Wake() { sleeper_.Wake(); }
  const StagingPool& staging() const { return workshop_.slots; }

  // Does what can be done without waiting, and says whether there was any.
  bool Poll() ABSL_LOCKS_EXCLUDED(mutex_);

  // Calls Poll() on a thread from now on. The thread pauses between polls once
  // nothing has happened for `spin`, and sleeps when there is no work.
  void StartThread(Duration spin);

 private:
  struct Entry {
    Entry(DeviceLoop& loop, Transfer transfer, Progress& progress, Done done)
        : tenant(transfer.tenant),
          client(transfer.client),
          job(std::move(transfer), progress, loop.workshop_),
          done(std::move(done)) {}

    uint64_t tenant;
    uint64_t client;
    Job job;
    Done done;
  };
  using Entries = std::list<Entry>;

  using Clients = FairQueue<Entries>;
  using Client = Clients::Party;
  using Tenant = FairQueue<Clients>::Party;

  // Each goes through the client's jobs, and says whether any moved or ended.
  bool Collect(Tenant& tenant, Client& client);
  bool Issue(Tenant& tenant, Client& client);
  // Gives whether the job moved.
  bool Step(Job& job, absl::StatusOr<bool> (Job::*step)());
  // Ends the job if it can be ended.
  bool TryFinish(Tenant& tenant, Client& client, Entries::iterator entry);
  bool PollInlets();
  void TakeSubmitted() ABSL_LOCKS_EXCLUDED(mutex_);
  // Sleeps unless there is work, and says whether there was.
  bool Rest();

  Workshop workshop_;
  Health& health_;
  FairQueue<Clients> tenants_;
  Entries abandoned_;
  std::vector<std::shared_ptr<Inlet>> inlets_;
  Sleeper sleeper_;

  Mutex mutex_;
  Entries submitted_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<Inlet>> new_inlets_ ABSL_GUARDED_BY(mutex_);
  std::atomic<bool> has_submitted_ = false;
  std::atomic<bool> stopping_ = false;
  std::jthread thread_;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_TRANSFER_DEVICE_LOOP_H_
