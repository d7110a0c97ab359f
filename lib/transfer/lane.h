#ifndef PEERCOPY_LIB_TRANSFER_LANE_H_
#define PEERCOPY_LIB_TRANSFER_LANE_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>

#include "absl/functional/function_ref.h"
#include "lib/base/clock.h"
#include "lib/base/mutex.h"
#include "lib/base/units.h"
#include "lib/device/device.h"
#include "lib/memory/block.h"

namespace peercopy {

// A stream that device loops share, with a bound on what is queued. A copy
// engine serves its queue in order, so only that bound keeps it fair.
class Lane {
 public:
  // Work that takes this long is taken never to finish.
  static constexpr Duration kStallLimit = std::chrono::seconds(60);

  Lane(std::unique_ptr<Stream> stream, uint64_t window, Clock& clock)
      : window_(window), clock_(clock), stream_(std::move(stream)) {}

  bool HasRoom() const { return queued_bytes_ < window_; }

  // Lets `queue` put `bytes` of work on the stream, and gives a ticket for it.
  absl::StatusOr<uint64_t> Issue(uint64_t bytes,
                                 absl::FunctionRef<absl::Status(Stream&)> queue)
      ABSL_LOCKS_EXCLUDED(mutex_);

  // Whether the ticket's work has landed. Its holder must ask until it has,
  // because only the oldest ticket polls the stream.
  absl::StatusOr<bool> Landed(uint64_t ticket) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  absl::Status CheckForStall() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const uint64_t window_;
  Clock& clock_;
  std::atomic<uint64_t> queued_bytes_ = 0;
  std::atomic<uint64_t> landed_ = 0;

  Mutex mutex_;
  const std::unique_ptr<Stream> stream_ ABSL_PT_GUARDED_BY(mutex_);
  std::deque<uint64_t> queued_ ABSL_GUARDED_BY(mutex_);
  uint64_t fruitless_polls_ ABSL_GUARDED_BY(mutex_) = 0;
  Instant stalled_since_ ABSL_GUARDED_BY(mutex_);
};

// A kernel's context, with a lane for each kind of work.
struct Lanes {
  static constexpr uint64_t kScratchBytes = 2 * kMiB;

  // The device's index in the platform.
  int device = 0;
  bool dedicated = false;
  // Where the local lane puts a chunk that would overwrite itself.
  BlockPtr scratch;
  std::unique_ptr<Context> context;
  std::unique_ptr<Lane> local;
  std::unique_ptr<Lane> peer;
  std::unique_ptr<Lane> download;
  std::unique_ptr<Lane> upload;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_TRANSFER_LANE_H_
