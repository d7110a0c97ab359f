#ifndef PEERCOPY_LIB_BASE_HOST_LIMITS_H_
#define PEERCOPY_LIB_BASE_HOST_LIMITS_H_

#include <cstdint>
#include <filesystem>

namespace peercopy {

// The least of physical memory and the limits of this process's cgroup and its
// ancestors. /proc and /sys are looked up under `root`.
uint64_t HostMemoryLimit(const std::filesystem::path& root = "/");

// The cores that this process may run on.
int UsableCores();

}  // namespace peercopy

#endif  // PEERCOPY_LIB_BASE_HOST_LIMITS_H_
