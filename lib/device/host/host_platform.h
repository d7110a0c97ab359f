#ifndef PEERCOPY_LIB_DEVICE_HOST_HOST_PLATFORM_H_
#define PEERCOPY_LIB_DEVICE_HOST_HOST_PLATFORM_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/device/device.h"

namespace peercopy {

struct HostPlatformOptions {
  // Numbers or UUIDs. Empty means devices 0 and 1.
  std::vector<std::string> devices;
  // What each device reports as its memory.
  uint64_t memory_bytes = 0;
  // Without threads, streams work as they are called, so that a simulation
  // around them is deterministic.
  bool threads = true;
};

// Devices made of CPU memory and threads.
absl::StatusOr<Platform> OpenHostPlatform(const HostPlatformOptions& options);

}  // namespace peercopy

#endif  // PEERCOPY_LIB_DEVICE_HOST_HOST_PLATFORM_H_
