#ifndef PEERCOPY_CLIENT_CPP_CREW_H_
#define PEERCOPY_CLIENT_CPP_CREW_H_

#include <cstdint>
#include <functional>
#include <stop_token>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "lib/base/mutex.h"
#include "peercopy/client.h"

namespace peercopy {

// The threads of one bulk transfer. The first failure stops them all.
class Crew {
 public:
  // `total` is 0 if unknown.
  Crew(const CallOptions& options, uint64_t total);

  // For the threads' calls.
  const CallOptions& options() const { return options_; }

  // Runs `work` for each index below `count`. A `brief` transfer has one piece,
  // and is not worth a thread.
  absl::Status Run(int count, bool brief,
                   absl::FunctionRef<absl::Status(int index)> work);

  void Moved(uint64_t bytes) ABSL_LOCKS_EXCLUDED(mutex_);
  uint64_t moved() const ABSL_LOCKS_EXCLUDED(mutex_);
  // Waits until `bytes` have been moved, or the crew is stopped.
  absl::Status AwaitMoved(uint64_t bytes) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  void Fail(const absl::Status& status) ABSL_LOCKS_EXCLUDED(mutex_);

  const CallOptions& caller_;
  const uint64_t total_;
  std::stop_source stop_;
  CallOptions options_;
  // Apart from `mutex_`, because the caller's callback may request a stop.
  Mutex reporting_ ABSL_ACQUIRED_BEFORE(mutex_);
  mutable Mutex mutex_;
  CondVar changed_;
  CondVar ended_;
  uint64_t moved_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_CREW_H_
