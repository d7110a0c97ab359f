#include "server/remote/packing.h"

#include <algorithm>
#include <utility>

#include "absl/numeric/int128.h"
#include "client/cpp/mover.h"
#include "lib/base/byte_range.h"

namespace peercopy {

Packing::Packing(const BatchSpec& batch) : batch_(batch) {
  for (const BatchPart& part : batch.parts) {
    Places& places =
        places_.emplace_back(Places{size_, part.sizes ? 1 : part.size});
    absl::uint128 bytes = absl::uint128(part.size) * part.count();
    if (part.sizes) {
      std::vector<uint64_t>& starts = starts_.emplace_back();
      bytes = 0;
      for (const uint64_t size : *part.sizes) {
        starts.push_back(
            absl::Uint128Low64(std::exchange(bytes, bytes + size)));
      }
      places.indices = starts;
    }
    // Too much is refused when the memory is asked for.
    size_ = absl::Uint128Low64(
        std::min<absl::uint128>(size_ + bytes, ByteRange::kMax));
  }
}

absl::Status Packing::CheckFirstPart(const BufferInfo& end) const {
  const BatchPart& part = batch_.parts.front();
  if (part.count() == 0) return absl::OkStatus();
  const uint64_t largest =
      part.sizes ? std::ranges::max(*part.sizes) : part.size;
  return CheckWithin(end, {0, largest}).status();
}

BatchSpec Packing::Half(const BufferRef& packed, bool gathers) const {
  BatchSpec half = batch_;
  for (size_t i = 0; i < places_.size(); ++i) {
    BatchPart& part = half.parts[i];
    part.rows = part.count();
    (gathers ? part.destination : part.source) = packed;
    (gathers ? part.to : part.from) = places_[i];
  }
  return half;
}

}  // namespace peercopy
