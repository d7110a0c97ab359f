#ifndef PEERCOPY_LIB_DEVICE_CUDA_CUDA_PLATFORM_H_
#define PEERCOPY_LIB_DEVICE_CUDA_CUDA_PLATFORM_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "lib/cuda/driver.h"
#include "lib/device/device.h"

namespace peercopy::cuda {

// Opens the GPUs with these numbers or UUIDs, or all if none is given. No other
// GPU gets a context.
absl::StatusOr<Platform> OpenPlatform(const Driver& driver,
                                      absl::Span<const std::string> devices);

}  // namespace peercopy::cuda

#endif  // PEERCOPY_LIB_DEVICE_CUDA_CUDA_PLATFORM_H_
