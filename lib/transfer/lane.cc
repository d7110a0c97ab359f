#include "lib/transfer/lane.h"

#include "lib/base/status.h"

namespace peercopy {

absl::Status Lane::PrepareToMultiply() {
  MutexLock lock(mutex_);
  if (!can_multiply_) RETURN_IF_ERROR(stream_->PrepareToMultiply());
  can_multiply_ = true;
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> Lane::Issue(
    const Load& load, absl::FunctionRef<absl::Status(Stream&)> queue) {
  MutexLock lock(mutex_);
  RETURN_IF_ERROR(queue(*stream_));
  RETURN_IF_ERROR(stream_->Fence());
  backlog_.Add(queued_.emplace_back(load));
  return landed_ + queued_.size();
}

absl::StatusOr<bool> Lane::Landed(uint64_t ticket) {
  if (const uint64_t landed = landed_; ticket != landed + 1) {
    return ticket <= landed;
  }
  MutexLock lock(mutex_);
  ASSIGN_OR_RETURN(const uint64_t passed, stream_->Poll());
  if (passed < ticket) {
    RETURN_IF_ERROR(NoteFruitlessPoll());
    return false;
  }
  if (OldestIsTimed()) {
    // No GPU copies within itself more slowly.
    constexpr uint64_t kBytesPerNanosecond = 100;
    contention_->Note(waited_ -
                      Duration(queued_.front().bytes / kBytesPerNanosecond));
  }
  for (; landed_ < passed; ++landed_) {
    backlog_.Remove(queued_.front());
    queued_.pop_front();
  }
  fruitless_polls_ = 0;
  waited_ = {};
  return true;
}

// Only time between two polls that found the work unfinished counts, so a pause
// of this process never looks like a delay on the device.
absl::Status Lane::NoteFruitlessPoll() {
  // Counting polls first keeps the clock off the fast path.
  const uint64_t polls_per_look = OldestIsTimed() ? 2 : 1024;
  if (++fruitless_polls_ % polls_per_look != 0) return absl::OkStatus();
  if (fruitless_polls_ == polls_per_look) {
    waiting_since_ = last_look_ = clock_.Now();
  }
  waited_ = std::exchange(last_look_, clock_.Now()) - waiting_since_;
  if (waited_ < stall_limit_) return absl::OkStatus();
  return Error(Reason::kDeviceFailed,
               "device work did not finish in %g seconds",
               Seconds(stall_limit_));
}

}  // namespace peercopy
