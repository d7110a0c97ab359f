#include "client/bench/measure.h"

#include <algorithm>
#include <vector>

#include "absl/random/random.h"
#include "lib/base/clock.h"
#include "lib/base/status.h"
#include "xxhash.h"

namespace peercopy::bench {

absl::StatusOr<double> MedianSeconds(
    absl::FunctionRef<absl::Status()> run,
    absl::FunctionRef<absl::Status()> prepare) {
  RETURN_IF_ERROR(prepare());
  RETURN_IF_ERROR(run());
  Clock clock;
  std::vector<double> times;
  const Instant enough = clock.Now() + std::chrono::milliseconds(500);
  while (times.size() < 5 || clock.Now() < enough) {
    RETURN_IF_ERROR(prepare());
    const Instant start = clock.Now();
    RETURN_IF_ERROR(run());
    times.push_back(Seconds(clock.Now() - start));
  }
  const auto median = times.begin() + times.size() / 2;
  std::ranges::nth_element(times, median);
  return *median;
}

RandomBytes::RandomBytes(uint64_t size)
    : size_(size),
      words_(std::make_unique_for_overwrite<uint64_t[]>(size / 8 + 1)) {
  std::generate_n(words_.get(), size / 8 + 1, absl::InsecureBitGen());
}

uint64_t RandomBytes::Hash() const { return XXH3_64bits(words_.get(), size_); }

}  // namespace peercopy::bench
