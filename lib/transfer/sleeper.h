#ifndef PEERCOPY_LIB_TRANSFER_SLEEPER_H_
#define PEERCOPY_LIB_TRANSFER_SLEEPER_H_

#include <atomic>
#include <optional>

#include "absl/status/status.h"
#include "lib/base/clock.h"
#include "lib/base/unique_fd.h"

namespace peercopy {

// Lets one thread sleep until another thread, or another process with a
// doorbell, wakes it.
class Sleeper {
 public:
  Sleeper();

  // A doorbell is an eventfd. It is never read, so its owner cannot block us.
  absl::Status AddDoorbell(int fd);
  void RemoveDoorbell(int fd);

  // The sleeper calls these two around its last look for work.
  void GetReady() { ready_ = true; }
  void Sleep(std::optional<Duration> timeout);

  // Costs a system call only if it may be asleep.
  void Wake();

 private:
  const UniqueFd doorbells_;
  const UniqueFd own_doorbell_;
  std::atomic<bool> ready_ = false;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_TRANSFER_SLEEPER_H_
