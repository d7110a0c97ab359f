#ifndef PEERCOPY_LIB_BASE_BATCH_SHAPE_H_
#define PEERCOPY_LIB_BASE_BATCH_SHAPE_H_

#include "absl/status/statusor.h"
#include "peercopy/batch.h"

namespace peercopy {

// Checks the limits, and that each part's arrays are of one length, without
// reading them. Gives the number of segments.
absl::StatusOr<uint64_t> CheckShape(absl::Span<const BatchPart> parts);

// Whether an end is another daemon's.
bool IsRemote(const BatchSpec& spec);

}  // namespace peercopy

#endif  // PEERCOPY_LIB_BASE_BATCH_SHAPE_H_
