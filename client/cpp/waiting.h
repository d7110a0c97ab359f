// What ends a call early, for everything in the client that waits.

#ifndef PEERCOPY_CLIENT_CPP_WAITING_H_
#define PEERCOPY_CLIENT_CPP_WAITING_H_

#include <chrono>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "lib/base/clock.h"
#include "lib/base/mutex.h"
#include "peercopy/options.h"

namespace peercopy {

// How long a call waits for a worker while the daemon has none that serves, and
// how often it asks.
inline constexpr Duration kPatience = std::chrono::seconds(30);
inline constexpr Duration kRetryPause = std::chrono::milliseconds(5);

// An error if the call's deadline has passed or it was stopped.
absl::Status CheckCall(const CallOptions& options);

// The same, and asks `interrupted`, so it is for the calling thread.
absl::Status PollCall(const CallOptions& options);

// Calls `wait` until it gives true or the call ends. `wait` is told how long it
// may block. This also asks `interrupted`, so it is for the calling thread.
absl::Status WaitInSlices(const CallOptions& options,
                          absl::FunctionRef<bool(Duration)> wait);

// The same for a `condition` that `mutex` guards and `changed` announces.
absl::Status WaitUntil(Mutex& mutex, CondVar& changed,
                       absl::FunctionRef<bool()> condition,
                       const CallOptions& options) ABSL_LOCKS_EXCLUDED(mutex);

// For the steps that a call is made of, once it has waited for its streams.
CallOptions ForSteps(const CallOptions& options);

// For cleaning up after a call has ended: only a stuck daemon takes this long.
CallOptions ForCleanUp();

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_WAITING_H_
