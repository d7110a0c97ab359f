// The arguments of the gather device function.

#ifndef PEERCOPY_LIB_DEVICE_CUDA_GATHER_H_
#define PEERCOPY_LIB_DEVICE_CUDA_GATHER_H_

#include <cstdint>

#include "lib/device/segment.h"

namespace peercopy::cuda {

inline constexpr uint32_t kGatherThreads = 256;
inline constexpr uint32_t kGatherWarps = kGatherThreads / 32;
// What a warp copies with all its loads in flight at once.
inline constexpr uint32_t kGatherPiece = 4096;

struct GatherArguments {
  // Null if the one segment is `only`, which spares a read of host memory.
  const Segment* table;
  Segment only;
  uint32_t count;
  uint32_t warps_per_segment;
  // In device memory, and 0 between launches.
  uint32_t* blocks_done;
  // In host memory. It is set to `serial` once every byte has landed, which the
  // host sees about two microseconds sooner than an event.
  volatile uint64_t* flag;
  uint64_t serial;
};

}  // namespace peercopy::cuda

#endif  // PEERCOPY_LIB_DEVICE_CUDA_GATHER_H_
