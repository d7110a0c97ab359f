#ifndef PEERCOPY_LIB_TRANSFER_HEALTH_H_
#define PEERCOPY_LIB_TRANSFER_HEALTH_H_

#include <atomic>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "lib/base/mutex.h"
#include "lib/base/status.h"

namespace peercopy {

// Remembers the first fatal device error. One such error ends every CUDA
// context of the process, so it is shared by all devices.
class Health {
 public:
  using Listener = absl::AnyInvocable<void(const absl::Status&)>;

  void Fail(const absl::Status& cause) ABSL_LOCKS_EXCLUDED(mutex_) {
    MutexLock lock(mutex_);
    if (failed_) return;
    failure_ = Error(Reason::kDeviceFailed,
                     "the daemon's worker met a fatal device error: %s",
                     cause.message());
    failed_ = true;
    if (listener_) listener_(failure_);
  }

  bool failed() const { return failed_; }
  absl::Status status() const ABSL_LOCKS_EXCLUDED(mutex_) {
    if (!failed_) return absl::OkStatus();
    MutexLock lock(mutex_);
    return failure_;
  }

  // `listener` is called at most once, and must not call back.
  void OnFailure(Listener listener) ABSL_LOCKS_EXCLUDED(mutex_) {
    MutexLock lock(mutex_);
    listener_ = std::move(listener);
    if (failed_ && listener_) listener_(failure_);
  }

 private:
  std::atomic<bool> failed_ = false;
  mutable Mutex mutex_;
  absl::Status failure_ ABSL_GUARDED_BY(mutex_);
  Listener listener_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_TRANSFER_HEALTH_H_
