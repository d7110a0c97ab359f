#ifndef PEERCOPY_LIB_TRANSFER_DEVICE_LOOP_H_
#define PEERCOPY_LIB_TRANSFER_DEVICE_LOOP_H_

#include <atomic>
#include <list>
#include <thread>

#include "absl/functional/any_invocable.h"
#include "lib/base/clock.h"
#include "lib/base/executor.h"
#include "lib/base/mutex.h"
#include "lib/memory/staging_pool.h"
#include "lib/transfer/health.h"
#include "lib/transfer/job.h"

namespace peercopy {

// Runs one device's transfers, taking turns chunk by chunk.
class DeviceLoop {
 public:
  // Called on the loop once the transfer's memory is quiet, or after a fatal
  // error, when that memory is kept from reuse instead.
  using Done = absl::AnyInvocable<void(absl::Status)>;

  DeviceLoop(StagingPool pool, const ChunkLimits& limits, Executor& cpu,
             Health& health)
      : pool_(std::move(pool)), limits_(limits), cpu_(cpu), health_(health) {}
  // Nothing may be running any more.
  ~DeviceLoop();

  // Thread safe. `progress` must last until `done` is called.
  void Submit(Transfer transfer, Progress& progress, Done done)
      ABSL_LOCKS_EXCLUDED(mutex_);

  // Does what can be done without waiting, and says whether there was any.
  bool Poll() ABSL_LOCKS_EXCLUDED(mutex_);

  // Calls Poll() on a thread from now on. The thread pauses between polls once
  // nothing has happened for `spin`, and sleeps when there is no work.
  void StartThread(Duration spin);

 private:
  struct Entry {
    Entry(DeviceLoop& loop, Transfer transfer, Progress& progress, Done done)
        : job(std::move(transfer), loop.limits_, progress, loop.pool_,
              loop.cpu_),
          done(std::move(done)) {}
    Job job;
    Done done;
  };
  using Entries = std::list<Entry>;

  bool Advance(Job& job);
  // Ends the job if it can be ended.
  bool TryFinish(Entries::iterator entry);
  // False once the loop is to stop.
  bool Rest() ABSL_LOCKS_EXCLUDED(mutex_);

  StagingPool pool_;
  const ChunkLimits limits_;
  Executor& cpu_;
  Health& health_;
  Entries running_;
  Entries abandoned_;

  Mutex mutex_;
  CondVar wake_;
  Entries submitted_ ABSL_GUARDED_BY(mutex_);
  std::atomic<bool> has_submitted_ = false;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::jthread thread_;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_TRANSFER_DEVICE_LOOP_H_
