#ifndef PEERCOPY_SERVER_LOCAL_RING_OUTCOMES_H_
#define PEERCOPY_SERVER_LOCAL_RING_OUTCOMES_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "lib/base/mutex.h"
#include "lib/ops/verbs.h"
#include "lib/wire/ring_format.h"
#include "peercopy/types.h"

namespace peercopy {

// Writes outcomes into a ring, and knows which slots still owe one. Thread
// safe.
class RingOutcomes {
 public:
  // One of several copies that ran as one.
  struct Share {
    uint16_t slot = 0;
    uint64_t bytes = 0;
  };

  // The ring has had `completed` outcomes already.
  RingOutcomes(wire::RingMemory& ring, uint64_t completed)
      : ring_(ring), claimed_(completed), completed_(completed) {}

  // False if the slot is in use. Only the ring's reader calls these three.
  bool Claim(uint16_t slot);
  bool owed(uint16_t slot) const {
    return owed_[slot].load(std::memory_order_acquire);
  }
  uint64_t in_flight() const {
    return claimed_ - completed_.load(std::memory_order_relaxed);
  }

  void Complete(uint16_t slot, const absl::StatusOr<uint64_t>& value)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void Complete(uint16_t slot, const absl::StatusOr<CopyResult>& result)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void Complete(absl::Span<const Share> shares,
                const absl::StatusOr<CopyResult>& result)
      ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  void Write(wire::RingOutcome outcome, const absl::Status& status,
             absl::Span<const Share> shares, std::string_view text)
      ABSL_LOCKS_EXCLUDED(mutex_);

  wire::RingMemory& ring_;
  std::array<std::atomic<bool>, wire::kRingSlots> owed_{};
  uint64_t claimed_;
  Mutex mutex_;
  // It changes only under the lock.
  std::atomic<uint64_t> completed_;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_LOCAL_RING_OUTCOMES_H_
