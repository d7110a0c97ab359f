#include "client/bench/measure.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

#include "absl/random/random.h"
#include "lib/base/clock.h"
#include "lib/base/host_limits.h"
#include "lib/base/status.h"
#include "lib/base/units.h"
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
  const uint64_t count = size / 8 + 1;
  const uint64_t share = std::max(count / UsableCores() + 1, kMiB);
  std::vector<std::jthread> threads;
  for (uint64_t first = 0; first < count; first += share) {
    threads.emplace_back([=, this] {
      std::generate_n(&words_[first], std::min(share, count - first),
                      absl::InsecureBitGen());
    });
  }
}

uint64_t RandomBytes::Hash() const { return XXH3_64bits(words_.get(), size_); }

}  // namespace peercopy::bench
