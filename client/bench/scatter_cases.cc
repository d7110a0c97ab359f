// The cases that move many small segments.

#include <deque>

#include "absl/strings/str_cat.h"
#include "client/bench/cases.h"
#include "client/bench/scatter.h"
#include "lib/base/status.h"

namespace peercopy::bench {
namespace {

// Times `copy`, which moves the segments from a source to a destination.
using CopyAll = absl::FunctionRef<absl::StatusOr<CopyResult>(
    const Scatter&, const BufferRef&, const BufferRef&)>;
absl::StatusOr<double> TimeSegments(Trial& trial, Location from, Location to,
                                    CopyAll copy) {
  Scatter scatter(trial.size());
  ASSIGN_OR_RETURN(const RandomBytes bytes,
                   trial.MakeBytes(scatter.buffer_bytes()));
  ASSIGN_OR_RETURN(const BufferRef source, trial.Put(trial.From(from), bytes));
  ASSIGN_OR_RETURN(
      const BufferRef destination,
      trial.client().Allocate(trial.To(to), scatter.buffer_bytes()));
  absl::StatusOr<CopyResult> last;
  const auto run = [&] {
    return (last = copy(scatter, source, destination)).status();
  };
  ASSIGN_OR_RETURN(const double seconds, trial.Time(run, [&] {
    scatter.Shuffle();
    return absl::OkStatus();
  }));
  RETURN_IF_ERROR(trial.client().Fill(destination, 0).status());
  RETURN_IF_ERROR(run());
  RETURN_IF_ERROR(trial.Verify(destination, scatter.ExpectedHash(bytes)));
  trial.detail = absl::StrCat(scatter.count(), " segments, route ",
                              RouteName(last->route));
  return seconds / scatter.count();
}

}  // namespace

absl::StatusOr<double> TimeScatter(Trial& trial, Location from, Location to,
                                   RouteDemand route) {
  return TimeSegments(
      trial, from, to,
      [&](const Scatter& scatter, const BufferRef& source,
          const BufferRef& destination) {
        return trial.client().CopyBatch(
            {{BatchPart::Blocks(source, destination, scatter.sources,
                                scatter.destinations, trial.size())},
             route});
      });
}

absl::StatusOr<double> TimeRingRate(Trial& trial) {
  constexpr size_t kInFlight = 1000;
  const uint64_t size = trial.size();
  CallOptions unordered;
  unordered.after.emplace();
  return TimeSegments(
      trial, Location::kDevice, Location::kDevice,
      [&](const Scatter& scatter, const BufferRef& source,
          const BufferRef& destination) {
        std::deque<PendingCopy> copies;
        absl::StatusOr<CopyResult> result = CopyResult();
        CopySpec spec{
            .source = source, .size = size, .destination = destination};
        for (size_t next = 0;
             result.ok() && (next < scatter.count() || !copies.empty());) {
          if (next == scatter.count() || copies.size() == kInFlight) {
            result = copies.front().Wait();
            copies.pop_front();
            continue;
          }
          spec.source_offset = scatter.sources[next] * size;
          spec.destination_offset = scatter.destinations[next++] * size;
          absl::StatusOr<PendingCopy> copy =
              trial.client().StartCopy(spec, unordered);
          if (!copy.ok()) return absl::StatusOr<CopyResult>(copy.status());
          copies.push_back(*std::move(copy));
        }
        return result;
      });
}

}  // namespace peercopy::bench
