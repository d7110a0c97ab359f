#include "server/local/coalescer.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "lib/base/byte_range.h"
#include "lib/base/names.h"
#include "lib/ops/verbs.h"

namespace peercopy {
namespace {

// Gives one end of a part its segments, with the least extent that holds them.
// A wider one would wait for operations that none of the copies has to.
Places PlacesOf(absl::Span<uint64_t> starts, Numbers sizes) {
  const uint64_t begin = std::ranges::min(starts);
  uint64_t extent = 0;
  for (size_t i = 0; i < starts.size(); ++i) {
    starts[i] -= begin;
    extent = std::max(extent, ByteRange::Covering({starts[i], sizes[i]}).end);
  }
  return {begin, 1, starts, extent};
}

}  // namespace

bool Coalescer::Offer(uint16_t slot, CopySpec& spec) {
  if (!spec.size || *spec.size > Backlog::kSmallBytes || spec.size_is_limit ||
      spec.new_buffer || spec.source_lease_id != 0 ||
      !spec.raise_counter.empty() || IsRemote(spec)) {
    return false;
  }
  held_.push_back({std::move(spec.source),
                   std::move(spec.destination),
                   {spec.destination_offset, spec.source_offset, *spec.size},
                   slot,
                   spec.route});
  return true;
}

bool Coalescer::ShouldWait() {
  if (running_ == 0) return false;
  // A batch claims the bytes between its copies, so the next would often be
  // refused.
  if (running_ > 1) return true;
  // A few copies are separate threads', each of which is waiting for its own.
  constexpr size_t kStream = 16;
  constexpr Duration kPatience = std::chrono::microseconds(20);
  if (held_.size() - first_held_ >= kStream) return true;
  const Instant now = engine_.fabric().clock().Now();
  if (!waiting_since_) waiting_since_ = now;
  return now - *waiting_since_ < kPatience;
}

bool Coalescer::Submit(const std::shared_ptr<RingOutcomes>& outcomes,
                       bool all) {
  while (first_held_ < held_.size() && (all || !ShouldWait())) {
    const absl::Span<const Held> run = NextRun();
    if (TryRun(run, outcomes)) {
      longest_run_ = std::clamp<size_t>(2 * run.size(), longest_run_,
                                        wire::kRingSlots / 2);
    } else if (run.size() == 1) {
      submit_alone_(run.front().slot, run.front().Spec());
    } else {
      longest_run_ = run.size() / 2;
      continue;
    }
    first_held_ += run.size();
  }
  if (first_held_ == 0) return false;
  held_.erase(held_.begin(), held_.begin() + std::exchange(first_held_, 0));
  waiting_since_.reset();
  return true;
}

absl::Span<const Coalescer::Held> Coalescer::NextRun() const {
  // Nothing in a batch can be cancelled, so it is kept short.
  constexpr uint64_t kMostBytes = 16 * kMiB;
  const auto candidates =
      absl::MakeConstSpan(held_).subspan(first_held_, longest_run_);
  uint64_t bytes = 0;
  const auto* end = std::ranges::find_if(candidates, [&](const Held& copy) {
    return copy.route != candidates.front().route ||
           (bytes += copy.segment.size) > kMostBytes;
  });
  return candidates.first(end - candidates.begin());
}

bool Coalescer::TryRun(absl::Span<const Held> run,
                       const std::shared_ptr<RingOutcomes>& outcomes) {
  absl::InlinedVector<RingOutcomes::Share, 1> shares;
  shares.reserve(run.size());
  for (const Held& copy : run) shares.push_back({copy.slot, copy.segment.size});
  // `outcomes` keeps this object alive too.
  Done<CopyResult> done = [this, outcomes, shares = std::move(shares)](
                              const absl::StatusOr<CopyResult>& result) {
    running_ -= shares.size();
    outcomes->Complete(shares, result);
    engine_.fabric().WakeForInlets();
  };

  VerbPtr verb;
  if (run.size() == 1) {
    verb = verbs::Copy(run.front().Spec(), std::move(done));
  } else {
    const auto numbers =
        std::make_shared_for_overwrite<uint64_t[]>(3 * run.size());
    const absl::Span<uint64_t> sources(numbers.get(), run.size());
    const absl::Span<uint64_t> destinations(sources.end(), run.size());
    const absl::Span<uint64_t> sizes(destinations.end(), run.size());
    BatchSpec spec{.route = run.front().route};
    for (size_t begin = 0, end = 0; begin < run.size(); begin = end) {
      const Held& first = run[begin];
      for (; end < run.size() && run[end].source == first.source &&
             run[end].destination == first.destination;
           ++end) {
        sources[end] = run[end].segment.source;
        destinations[end] = run[end].segment.destination;
        sizes[end] = run[end].segment.size;
      }
      const Numbers own = sizes.subspan(begin, end - begin);
      spec.parts.push_back(
          {first.source, first.destination,
           PlacesOf(sources.subspan(begin, own.size()), own),
           PlacesOf(destinations.subspan(begin, own.size()), own), 0, own});
    }
    verb = verbs::CopyBatch(std::move(spec), numbers,
                            verbs::Origin::kSeparateCopies, std::move(done));
  }
  running_ += run.size();
  const bool started = engine_.TrySubmit(caller_, std::move(verb)) != nullptr;
  if (!started) running_ -= run.size();
  return started;
}

}  // namespace peercopy
