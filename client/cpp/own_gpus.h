// The GPUs as this process sees them.

#ifndef PEERCOPY_CLIENT_CPP_OWN_GPUS_H_
#define PEERCOPY_CLIENT_CPP_OWN_GPUS_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "lib/cuda/driver.h"

namespace peercopy {

// Loads and initialises the driver if nobody has.
absl::StatusOr<const cuda::Driver*> StartedDriver();

// Null unless something in this process has loaded the driver. It is quick, and
// starts nothing.
const cuda::Driver* LoadedDriver();

absl::StatusOr<std::string> UuidOfDevice(int device);
absl::StatusOr<int> DeviceWithUuid(std::string_view uuid);

// The device's primary context. From now on it is one of CudaDevicesInUse().
absl::StatusOr<CUcontext> UseDevice(int device);

// A bit for each of CudaDevicesInUse().
uint64_t DevicesInUse();

}  // namespace peercopy

#endif  // PEERCOPY_CLIENT_CPP_OWN_GPUS_H_
