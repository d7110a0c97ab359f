#include "lib/base/batch_shape.h"

#include <algorithm>

#include "lib/base/names.h"
#include "lib/base/status.h"

namespace peercopy {

absl::StatusOr<uint64_t> CheckShape(absl::Span<const BatchPart> parts) {
  if (parts.size() > kMaxBatchParts) {
    return Error(Reason::kInvalidRequest,
                 "the batch has %d parts and the limit is %d", parts.size(),
                 kMaxBatchParts);
  }
  uint64_t segments = 0;
  for (const BatchPart& part : parts) {
    const uint64_t count = part.count();
    for (const std::optional<Numbers>& array : {part.to.indices, part.sizes}) {
      if (!array || array->size() == count) continue;
      return Error(Reason::kInvalidRequest,
                   "the arrays of part %d differ in length: %d and %d",
                   &part - parts.data(), count, array->size());
    }
    if (count > kMaxBatchSegments - segments) {
      return Error(Reason::kInvalidRequest,
                   "the batch has more than %d segments, which is the limit",
                   kMaxBatchSegments);
    }
    segments += count;
  }
  return segments;
}

bool IsRemote(const BatchSpec& spec) {
  return std::ranges::any_of(spec.parts, [](const BatchPart& part) {
    return IsRemote(part.source.name) || IsRemote(part.destination.name);
  });
}

}  // namespace peercopy
