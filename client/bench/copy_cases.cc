#include "absl/strings/str_cat.h"
#include "client/bench/cases.h"
#include "lib/base/status.h"

namespace peercopy::bench {

absl::StatusOr<double> TimeCopy(Trial& trial, Location from, Location to,
                                RouteDemand route) {
  ASSIGN_OR_RETURN(const RandomBytes bytes, trial.MakeBytes(trial.size()));
  CopySpec spec{.route = route};
  ASSIGN_OR_RETURN(spec.source, trial.Put(trial.From(from), bytes));
  ASSIGN_OR_RETURN(spec.destination,
                   trial.client().Allocate(trial.To(to), trial.size()));
  absl::StatusOr<CopyResult> last;
  ASSIGN_OR_RETURN(const double seconds, trial.Time([&] {
    return (last = trial.client().Copy(spec)).status();
  }));
  trial.detail = absl::StrCat("route ", RouteName(last->route));
  RETURN_IF_ERROR(trial.Verify(spec.destination, bytes.Hash()));
  return seconds;
}

absl::StatusOr<double> TimeOrderedCopy(Trial& trial) {
  ASSIGN_OR_RETURN(const BufferInfo buffer,
                   trial.client().Allocate(trial.From(), 1));
  ASSIGN_OR_RETURN(const Mapping starts_cuda, trial.client().Map(buffer));
  return TimeCopy(trial, Location::kDevice, Location::kDevice);
}

}  // namespace peercopy::bench
