#include "server/local/ring_outcomes.h"

#include "lib/base/status.h"
#include "lib/wire/convert.h"

namespace peercopy {

bool RingOutcomes::Claim(uint16_t slot) {
  if (owed(slot)) return false;
  owed_[slot].store(true, std::memory_order_relaxed);
  ++claimed_;
  return true;
}

void RingOutcomes::Complete(uint16_t slot,
                            const absl::StatusOr<uint64_t>& value) {
  Write({.value = value.value_or(0)}, value.status(), {{slot}}, {});
}

void RingOutcomes::Complete(uint16_t slot,
                            const absl::StatusOr<CopyResult>& result) {
  Complete({{slot, result.ok() ? result->bytes : 0}}, result);
}

void RingOutcomes::Complete(absl::Span<const Share> shares,
                            const absl::StatusOr<CopyResult>& result) {
  if (!result.ok()) return Write({}, result.status(), shares, {});
  wire::RingOutcome outcome{.route = static_cast<uint8_t>(result->route),
                            .value = result->counter_value,
                            .seconds = result->seconds};
  if (result->new_buffer) {
    v1::Buffer message;
    wire::ToProto(*result->new_buffer, &message);
    auto& place = ring_.texts[shares.front().slot].outcome.new_buffer;
    outcome.new_buffer_size =
        message.SerializeAsString().copy(place, sizeof place);
  }
  Write(outcome, absl::OkStatus(), shares, result->reason);
}

void RingOutcomes::Write(wire::RingOutcome outcome, const absl::Status& status,
                         absl::Span<const Share> shares,
                         std::string_view text) {
  if (!status.ok()) {
    outcome.code = status.raw_code();
    outcome.reason = static_cast<uint8_t>(ReasonOf(status));
    text = status.message();
  }
  outcome.text_size = text.copy(outcome.text, sizeof outcome.text);
  {
    MutexLock lock(mutex_);
    uint64_t completed = completed_;
    for (const Share& share : shares) {
      auto& long_text = ring_.texts[share.slot].outcome.text;
      if (text.size() > sizeof outcome.text) {
        outcome.text_size = text.copy(long_text, sizeof long_text);
      }
      outcome.slot = share.slot;
      outcome.bytes = share.bytes;
      owed_[share.slot].store(false, std::memory_order_release);
      auto& entry = ring_.outcomes[completed % wire::kRingSlots];
      entry.contents = outcome;
      entry.sequence.store(++completed, std::memory_order_release);
    }
    completed_.store(completed, std::memory_order_relaxed);
  }
  wire::Announce(ring_);
}

}  // namespace peercopy
