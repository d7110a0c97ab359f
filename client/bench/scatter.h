#ifndef PEERCOPY_CLIENT_BENCH_SCATTER_H_
#define PEERCOPY_CLIENT_BENCH_SCATTER_H_

#include <cstdint>
#include <vector>

#include "absl/random/random.h"
#include "client/bench/measure.h"

namespace peercopy::bench {

// Segments of one size at random places, none next to another, between two
// buffers of buffer_bytes() each.
class Scatter {
 public:
  explicit Scatter(uint64_t segment_bytes);

  uint64_t count() const { return sources.size(); }
  uint64_t buffer_bytes() const { return 4 * count() * segment_bytes_; }

  // Draws fresh places.
  void Shuffle();

  // The hash of a destination of zeros after the copies from `source`.
  uint64_t ExpectedHash(const RandomBytes& source) const;

  // In segments.
  std::vector<uint64_t> sources;
  std::vector<uint64_t> destinations;

 private:
  const uint64_t segment_bytes_;
  std::vector<uint64_t> places_;
  absl::InsecureBitGen random_;
};

}  // namespace peercopy::bench

#endif  // PEERCOPY_CLIENT_BENCH_SCATTER_H_
