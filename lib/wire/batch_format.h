// How a batch's parts lie in the host buffer that a ring entry points to.

#ifndef PEERCOPY_LIB_WIRE_BATCH_FORMAT_H_
#define PEERCOPY_LIB_WIRE_BATCH_FORMAT_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "peercopy/batch.h"

namespace peercopy::wire {

// The parts have passed CheckShape(), and their names CheckName(). The size is
// a multiple of 8, as the address of `into` must be.
uint64_t EncodedSize(absl::Span<const BatchPart> parts);
void EncodeParts(absl::Span<const BatchPart> parts, char* into);

// Reads everything but the arrays, and that once. The arrays stay in `bytes`.
absl::StatusOr<std::vector<BatchPart>> DecodeParts(
    absl::Span<const char> bytes);

}  // namespace peercopy::wire

#endif  // PEERCOPY_LIB_WIRE_BATCH_FORMAT_H_
