#include "absl/strings/str_cat.h"
#include "client/bench/cases.h"
#include "lib/base/status.h"

namespace peercopy::bench {

absl::StatusOr<Prepared> PrepareCopy(const Trial& trial, const NewBuffer& from,
                                     const NewBuffer& to, uint64_t size) {
  ASSIGN_OR_RETURN(const RandomBytes bytes, trial.MakeBytes(size));
  Prepared copy{.hash = bytes.Hash()};
  ASSIGN_OR_RETURN(copy.spec.source, trial.Put(from, bytes));
  ASSIGN_OR_RETURN(copy.spec.destination, trial.client().Allocate(to, size));
  return copy;
}

absl::StatusOr<double> TimePrepared(Trial& trial, const Prepared& copy) {
  absl::StatusOr<CopyResult> last;
  ASSIGN_OR_RETURN(const double seconds, trial.Time([&] {
    return (last = trial.client().Copy(copy.spec)).status();
  }));
  trial.detail = absl::StrCat("route ", RouteName(last->route));
  return seconds;
}

absl::StatusOr<double> TimeCopy(Trial& trial, Location from, Location to,
                                RouteDemand route) {
  ASSIGN_OR_RETURN(Prepared copy, PrepareCopy(trial, trial.From(from),
                                              trial.To(to), trial.size()));
  copy.spec.route = route;
  ASSIGN_OR_RETURN(const double seconds, TimePrepared(trial, copy));
  RETURN_IF_ERROR(trial.Verify(copy.spec.destination, copy.hash));
  return seconds;
}

absl::StatusOr<double> TimeOrderedCopy(Trial& trial) {
  ASSIGN_OR_RETURN(const BufferInfo buffer,
                   trial.client().Allocate(trial.From(), 1));
  ASSIGN_OR_RETURN(const Mapping starts_cuda, trial.client().Map(buffer));
  return TimeCopy(trial, Location::kDevice, Location::kDevice);
}

}  // namespace peercopy::bench
