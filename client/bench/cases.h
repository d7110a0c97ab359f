// The measurements. Each gives seconds.

#ifndef PEERCOPY_CLIENT_BENCH_CASES_H_
#define PEERCOPY_CLIENT_BENCH_CASES_H_

#include "client/bench/trial.h"

namespace peercopy::bench {

absl::StatusOr<double> TimeCopy(Trial& trial, Location from, Location to,
                                RouteDemand route = RouteDemand::kAuto);

// A copy by a process that has a CUDA context, and so a stream to look at.
absl::StatusOr<double> TimeOrderedCopy(Trial& trial);

absl::StatusOr<double> TimeWrite(Trial& trial);
absl::StatusOr<double> TimeRead(Trial& trial);
absl::StatusOr<double> TimePutFile(Trial& trial);
absl::StatusOr<double> TimeMap(Trial& trial);

}  // namespace peercopy::bench

#endif  // PEERCOPY_CLIENT_BENCH_CASES_H_
