#ifndef PEERCOPY_LIB_TRANSFER_LANE_H_
#define PEERCOPY_LIB_TRANSFER_LANE_H_

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/base/clock.h"
#include "lib/base/mutex.h"
#include "lib/base/units.h"
#include "lib/device/device.h"
#include "lib/memory/block.h"
#include "lib/transfer/contention.h"

namespace peercopy {

// One piece of work for a lane.
struct Load {
  uint64_t bytes = 0;
  // Whether its whole transfer is small.
  bool small = false;
  // Whether it waits for a time slice while another process computes.
  bool sliced = false;
};

// Bounds what is queued for one of a device's engines, by all its contexts. An
// engine serves its queue in order, so only this bound keeps it fair.
class Backlog {
 public:
  // Small transfers are counted apart, so that they wait only for what is
  // queued already, and neither kind can shut the other out.
  static constexpr uint64_t kSmallBytes = 256 * kKiB;

  // One chunk running and one waiting leave no gap.
  explicit Backlog(uint64_t chunk_bytes) : window_(2 * chunk_bytes) {}

  bool HasRoom(bool small) const { return queued_[small] < window_; }
  bool has_small() const { return queued_[true] > 0; }
  void Add(const Load& load) { queued_[load.small] += Weight(load); }
  void Remove(const Load& load) { queued_[load.small] -= Weight(load); }

 private:
  // Each piece of work takes device time, however small it is.
  uint64_t Weight(const Load& load) const {
    constexpr uint64_t kMaxQueued = 32;
    return std::max(load.bytes, window_ / kMaxQueued);
  }

  const uint64_t window_;
  std::atomic<uint64_t> queued_[2] = {};
};

// A stream that device loops share.
class Lane {
 public:
  // `contention` may be null. Work that takes `stall_limit` is taken never to
  // finish.
  Lane(std::unique_ptr<Stream> stream, Backlog& backlog, Contention* contention,
       Clock& clock, Duration stall_limit)
      : backlog_(backlog),
        contention_(contention),
        clock_(clock),
        stall_limit_(stall_limit),
        stream_(std::move(stream)) {}

  bool HasRoom(bool small) const { return backlog_.HasRoom(small); }
  bool has_small_work() const { return backlog_.has_small(); }
  bool device_busy() const {
    return contention_ != nullptr && contention_->busy();
  }

  // Slow, and needed once.
  absl::Status PrepareToMultiply() ABSL_LOCKS_EXCLUDED(mutex_);
  bool can_multiply() const { return can_multiply_; }

  // Lets `queue` put the work on the stream, and gives a ticket for it.
  absl::StatusOr<uint64_t> Issue(const Load& load,
                                 absl::FunctionRef<absl::Status(Stream&)> queue)
      ABSL_LOCKS_EXCLUDED(mutex_);

  // Whether the ticket's work has landed. Its holder must ask until it has,
  // because only the oldest ticket polls the stream.
  absl::StatusOr<bool> Landed(uint64_t ticket) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  bool OldestIsTimed() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return contention_ != nullptr && queued_.front().sliced;
  }
  absl::Status NoteFruitlessPoll() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Backlog& backlog_;
  Contention* const contention_;
  Clock& clock_;
  const Duration stall_limit_;
  std::atomic<uint64_t> landed_ = 0;
  std::atomic<bool> can_multiply_ = false;

  Mutex mutex_;
  const std::unique_ptr<Stream> stream_ ABSL_PT_GUARDED_BY(mutex_);
  std::deque<Load> queued_ ABSL_GUARDED_BY(mutex_);
  // These are about the oldest work.
  uint64_t fruitless_polls_ ABSL_GUARDED_BY(mutex_) = 0;
  Instant waiting_since_ ABSL_GUARDED_BY(mutex_);
  Instant last_look_ ABSL_GUARDED_BY(mutex_);
  Duration waited_ ABSL_GUARDED_BY(mutex_){};
};

// A kernel's context, with a lane for each kind of work.
struct Lanes {
  static constexpr uint64_t kBounceBytes = 2 * kMiB;

  // The device's index in the platform.
  int device = 0;
  bool dedicated = false;
  BlockPtr scratch;
  // Parts of that, each used by one lane: for a chunk that would overwrite
  // itself, and for a staged batch's chunk on its way down and on its way up.
  Address bounce = 0;
  Address packed = 0;
  Address arrived = 0;
  std::unique_ptr<Context> context;
  std::unique_ptr<Lane> local;
  std::unique_ptr<Lane> peer;
  std::unique_ptr<Lane> download;
  std::unique_ptr<Lane> upload;
  std::unique_ptr<Lane> compute;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_TRANSFER_LANE_H_
