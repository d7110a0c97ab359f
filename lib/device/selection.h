#ifndef PEERCOPY_LIB_DEVICE_SELECTION_H_
#define PEERCOPY_LIB_DEVICE_SELECTION_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace peercopy {

// The form in which UUIDs are compared. Tools print them in either case, with
// or without a prefix such as "GPU-" or "MIG-".
std::string CanonicalUuid(std::string_view uuid);

// Turns an operator's list of numbers and UUIDs into indices into `uuids`.
absl::StatusOr<std::vector<int>> SelectDevices(
    absl::Span<const std::string> wanted, absl::Span<const std::string> uuids);

}  // namespace peercopy

#endif  // PEERCOPY_LIB_DEVICE_SELECTION_H_
