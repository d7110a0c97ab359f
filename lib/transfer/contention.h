#ifndef PEERCOPY_LIB_TRANSFER_CONTENTION_H_
#define PEERCOPY_LIB_TRANSFER_CONTENTION_H_

#include <algorithm>
#include <array>
#include <atomic>

#include "lib/base/clock.h"
#include "lib/base/mutex.h"

namespace peercopy {

// Tells from completion times whether another process computes on a device.
// Work other than the copy engines' then waits for a time slice. Thread safe.
class Contention {
 public:
  // How long such work waits at present. 0 means that the device is idle.
  Duration wait() const { return wait_.load(std::memory_order_relaxed); }
  bool busy() const { return wait() > Duration::zero(); }

  // Notes how much longer than it should one piece of work took.
  void Note(Duration delay) ABSL_LOCKS_EXCLUDED(mutex_) {
    // A time slice is 2 ms or so, and a switch of context 0.14.
    constexpr Duration kBusy = std::chrono::microseconds(700);
    constexpr Duration kIdle = std::chrono::microseconds(60);
    if (delay < kIdle && settled_.load(std::memory_order_relaxed)) return;
    MutexLock lock(mutex_);
    delays_ = {delays_[1], delays_[2], delay};
    // The median of three, so that one stray figure changes nothing.
    const auto [low, high] = std::minmax(delays_[0], delays_[1]);
    const Duration median = std::clamp(delay, low, high);
    wait_ = median >= (busy() ? kIdle : kBusy) ? median : Duration::zero();
    settled_ = std::ranges::max(delays_) < kIdle;
  }

 private:
  std::atomic<Duration> wait_{};
  // Whether a short delay would change nothing.
  std::atomic<bool> settled_ = true;
  Mutex mutex_;
  std::array<Duration, 3> delays_ ABSL_GUARDED_BY(mutex_){};
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_TRANSFER_CONTENTION_H_
