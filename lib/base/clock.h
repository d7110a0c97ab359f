#ifndef PEERCOPY_LIB_BASE_CLOCK_H_
#define PEERCOPY_LIB_BASE_CLOCK_H_

#include <chrono>

namespace peercopy {

using Duration = std::chrono::nanoseconds;
using Instant = std::chrono::steady_clock::time_point;

// Monotonic time. Tests override it.
class Clock {
 public:
  virtual ~Clock() = default;
  virtual Instant Now() { return std::chrono::steady_clock::now(); }
};

inline double Seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

}  // namespace peercopy

#endif  // PEERCOPY_LIB_BASE_CLOCK_H_
