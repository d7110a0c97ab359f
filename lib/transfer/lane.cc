#include "lib/transfer/lane.h"

#include <algorithm>

#include "lib/base/status.h"

namespace peercopy {

absl::StatusOr<uint64_t> Lane::Issue(
    uint64_t bytes, absl::FunctionRef<absl::Status(Stream&)> queue) {
  // Each piece of work takes device time, however small it is.
  constexpr uint64_t kMaxQueued = 64;
  bytes = std::max(bytes, window_ / kMaxQueued);
  MutexLock lock(mutex_);
  RETURN_IF_ERROR(queue(*stream_));
  RETURN_IF_ERROR(stream_->Fence());
  queued_.push_back(bytes);
  queued_bytes_ += bytes;
  return landed_ + queued_.size();
}

absl::StatusOr<bool> Lane::Landed(uint64_t ticket) {
  if (const uint64_t landed = landed_; ticket != landed + 1) {
    return ticket <= landed;
  }
  MutexLock lock(mutex_);
  ASSIGN_OR_RETURN(const uint64_t passed, stream_->Poll());
  if (passed < ticket) {
    RETURN_IF_ERROR(CheckForStall());
    return false;
  }
  for (; landed_ < passed; ++landed_) {
    queued_bytes_ -= queued_.front();
    queued_.pop_front();
  }
  fruitless_polls_ = 0;
  return true;
}

absl::Status Lane::CheckForStall() {
  // Counting polls first keeps the clock off the fast path, and keeps a pause
  // of this process from looking like a stall of the device.
  constexpr uint64_t kPollsPerCheck = 1024;
  if (++fruitless_polls_ % kPollsPerCheck != 0) return absl::OkStatus();
  const Instant now = clock_.Now();
  if (fruitless_polls_ == kPollsPerCheck) stalled_since_ = now;
  if (now - stalled_since_ < kStallLimit) return absl::OkStatus();
  return Error(Reason::kDeviceFailed,
               "device work did not finish in %g seconds",
               Seconds(kStallLimit));
}

}  // namespace peercopy
