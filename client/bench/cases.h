// The measurements. Each gives the seconds that the trial's size takes.

#ifndef PEERCOPY_CLIENT_BENCH_CASES_H_
#define PEERCOPY_CLIENT_BENCH_CASES_H_

#include "client/bench/trial.h"

namespace peercopy::bench {

// A copy of random bytes, and what its destination should hash to.
struct Prepared {
  CopySpec spec;
  uint64_t hash = 0;
};
absl::StatusOr<Prepared> PrepareCopy(const Trial& trial, const NewBuffer& from,
                                     const NewBuffer& to, uint64_t size);
absl::StatusOr<double> TimePrepared(Trial& trial, const Prepared& copy);

absl::StatusOr<double> TimeCopy(Trial& trial, Location from, Location to,
                                RouteDemand route = RouteDemand::kAuto);

// A copy by a process that has a CUDA context, and so a stream to look at.
absl::StatusOr<double> TimeOrderedCopy(Trial& trial);

absl::StatusOr<double> TimeScatter(Trial& trial, Location from, Location to,
                                   RouteDemand route = RouteDemand::kAuto);
absl::StatusOr<double> TimeRingRate(Trial& trial);

absl::StatusOr<double> TimeOnBusyGpu(Trial& trial);
absl::StatusOr<double> TimeBehindBulk(Trial& trial);
absl::StatusOr<double> TimeClients(Trial& trial);

absl::StatusOr<double> TimeWrite(Trial& trial);
absl::StatusOr<double> TimeRead(Trial& trial);
absl::StatusOr<double> TimePutFile(Trial& trial);
absl::StatusOr<double> TimeMap(Trial& trial);

}  // namespace peercopy::bench

#endif  // PEERCOPY_CLIENT_BENCH_CASES_H_
