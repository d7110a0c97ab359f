#ifndef PEERCOPY_LIB_DEVICE_CUDA_CUDA_STREAM_H_
#define PEERCOPY_LIB_DEVICE_CUDA_CUDA_STREAM_H_

#include <memory>

#include "lib/cuda/driver.h"
#include "lib/device/device.h"

namespace peercopy::cuda {

// `gather` is null where the driver cannot load it.
absl::StatusOr<std::unique_ptr<Stream>> CreateCudaStream(const Driver& driver,
                                                         CUcontext context,
                                                         CUfunction gather);

}  // namespace peercopy::cuda

#endif  // PEERCOPY_LIB_DEVICE_CUDA_CUDA_STREAM_H_
