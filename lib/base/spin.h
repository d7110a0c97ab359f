#ifndef PEERCOPY_LIB_BASE_SPIN_H_
#define PEERCOPY_LIB_BASE_SPIN_H_

#include <thread>

#include "lib/base/clock.h"

namespace peercopy {

// Paces a loop that polls for something which should come soon.
class Spinner {
 public:
  explicit Spinner(Duration limit) : limit_(limit) {}

  void Reset() { polls_ = 0; }

  // Pauses for an instant. False once spinning has gone on for the limit.
  bool Spin() {
    // A yield takes longer than a cache miss, so the first polls do without.
    constexpr uint64_t kPollsPerYield = 256;
    ++polls_;
    if (polls_ % kPollsPerYield != 0 && polls_ < 4 * kPollsPerYield) {
      __builtin_ia32_pause();
      return true;
    }
    const Instant now = Clock().Now();
    if (polls_ == kPollsPerYield) started_ = now;
    if (now - started_ > limit_) return false;
    std::this_thread::yield();
    return true;
  }

 private:
  const Duration limit_;
  uint64_t polls_ = 0;
  Instant started_;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_BASE_SPIN_H_
