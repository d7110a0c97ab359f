#include "client/bench/scatter.h"

#include <algorithm>
#include <cstring>

#include "lib/base/units.h"

namespace peercopy::bench {

Scatter::Scatter(uint64_t segment_bytes)
    : sources(std::clamp<uint64_t>(256 * kMiB / segment_bytes, 1, 16384)),
      destinations(count()),
      segment_bytes_(segment_bytes),
      places_(2 * count()) {
  for (size_t i = 0; i < places_.size(); ++i) places_[i] = 2 * i;
  Shuffle();
}

void Scatter::Shuffle() {
  for (std::vector<uint64_t>* end : {&sources, &destinations}) {
    std::ranges::shuffle(places_, random_);
    std::copy_n(places_.begin(), count(), end->begin());
  }
}

uint64_t Scatter::ExpectedHash(const RandomBytes& source) const {
  const RandomBytes expected(buffer_bytes());
  std::ranges::fill(expected.span(), 0);
  for (size_t i = 0; i < count(); ++i) {
    std::memcpy(&expected.span()[destinations[i] * segment_bytes_],
                &source.span()[sources[i] * segment_bytes_], segment_bytes_);
  }
  return expected.Hash();
}

}  // namespace peercopy::bench
