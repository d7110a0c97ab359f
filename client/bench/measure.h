#ifndef PEERCOPY_CLIENT_BENCH_MEASURE_H_
#define PEERCOPY_CLIENT_BENCH_MEASURE_H_

#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace peercopy::bench {

// The median time of `run`, after a warm-up, over about half a second and at
// least five runs. `prepare` comes before each, and is not timed.
absl::StatusOr<double> MedianSeconds(
    absl::FunctionRef<absl::Status()> run,
    absl::FunctionRef<absl::Status()> prepare = absl::OkStatus);

// Bytes that never repeat and differ each time.
class RandomBytes {
 public:
  explicit RandomBytes(uint64_t size);

  absl::Span<char> span() const {
    return {reinterpret_cast<char*>(words_.get()), size_};
  }
  uint64_t Hash() const;

 private:
  uint64_t size_;
  std::unique_ptr<uint64_t[]> words_;
};

}  // namespace peercopy::bench

#endif  // PEERCOPY_CLIENT_BENCH_MEASURE_H_
