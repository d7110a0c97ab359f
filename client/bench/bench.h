// The cases of `peercopy bench`: end to end from a client, on random bytes that
// are checked afterwards.

#ifndef PEERCOPY_CLIENT_BENCH_BENCH_H_
#define PEERCOPY_CLIENT_BENCH_BENCH_H_

#include <cstdint>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/bench/trial.h"

namespace peercopy::bench {

struct Result {
  std::string name;
  double value = 0;
  // "GB/s", "us" or "copies/s".
  std::string unit;
  std::string detail;
};

struct Kind;

// A kind of measurement at one size, such as "staged-1GiB".
struct Case {
  static absl::StatusOr<Case> Parse(std::string_view name);

  absl::StatusOr<Result> Run(Setup setup) const;

  std::string name;
  const Kind* kind = nullptr;
  uint64_t size = 0;
};

// What runs when no case is named.
std::vector<std::string> DefaultCases();

// A line for each kind of case.
std::string Help();

}  // namespace peercopy::bench

#endif  // PEERCOPY_CLIENT_BENCH_BENCH_H_
