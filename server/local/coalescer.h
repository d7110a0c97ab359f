#ifndef PEERCOPY_SERVER_LOCAL_COALESCER_H_
#define PEERCOPY_SERVER_LOCAL_COALESCER_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "lib/ops/engine.h"
#include "server/local/ring_outcomes.h"

namespace peercopy {

// Runs a ring's small copies as batches, where nobody could tell the
// difference. While one batch is on the device, the next builds up. Only the
// ring's reader calls it.
class Coalescer {
 public:
  // Submits a copy in the ordinary way.
  using SubmitAlone = std::function<void(uint16_t slot, CopySpec spec)>;

  Coalescer(Engine& engine, const Caller& caller, SubmitAlone submit_alone)
      : engine_(engine),
        caller_(caller),
        submit_alone_(std::move(submit_alone)) {}

  bool empty() const { return held_.empty(); }

  // Holds the copy if it is of the right kind.
  bool Offer(uint16_t slot, CopySpec& spec);

  // Submits copies unless it pays to wait for more, or with `all` every one, in
  // order. Says whether it submitted any.
  bool Submit(const std::shared_ptr<RingOutcomes>& outcomes, bool all);

 private:
  struct Held {
    BufferRef source;
    BufferRef destination;
    Segment segment;
    uint16_t slot;
    RouteDemand route;

    CopySpec Spec() const {
      return {source,      segment.source,      segment.size,
              destination, segment.destination, {},
              route};
    }
  };

  bool ShouldWait();
  // As many of the first held copies as one batch should take.
  absl::Span<const Held> NextRun() const;
  bool TryRun(absl::Span<const Held> run,
              const std::shared_ptr<RingOutcomes>& outcomes);

  Engine& engine_;
  const Caller caller_;
  const SubmitAlone submit_alone_;
  std::vector<Held> held_;
  // Those before it have been submitted.
  size_t first_held_ = 0;
  // It halves when a batch is refused, as one with dependent copies is.
  size_t longest_run_ = wire::kRingSlots / 2;
  std::optional<Instant> waiting_since_;
  // How many of its copies are on the device.
  std::atomic<size_t> running_ = 0;
};

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_LOCAL_COALESCER_H_
