#ifndef PEERCOPY_LIB_DEVICE_CUDA_CUDA_MEMORY_H_
#define PEERCOPY_LIB_DEVICE_CUDA_CUDA_MEMORY_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "lib/cuda/driver.h"
#include "lib/device/device.h"

namespace peercopy::cuda {

absl::StatusOr<uint64_t> Granule(const Driver& driver, CUdevice device);

// Memory from the virtual memory API: it can be exported, belongs to no
// context, and is released without waiting for unrelated copies.
absl::StatusOr<std::unique_ptr<Memory>> AllocateOnDevice(const Driver& driver,
                                                         CUcontext context,
                                                         CUdevice device,
                                                         uint64_t size);

// A client's allocation, opened in `context` by its legacy IPC handle.
absl::StatusOr<std::unique_ptr<Memory>> OpenForeign(
    const Driver& driver, CUcontext context, const ForeignMemory& memory);

// A memfd pinned for every context. `context` must outlive it.
absl::StatusOr<std::unique_ptr<Memory>> AllocatePinned(const Driver& driver,
                                                       CUcontext context,
                                                       uint64_t size,
                                                       int numa_node);

// These take over what those two made in another process.
absl::StatusOr<std::unique_ptr<Memory>> AdoptOnDevice(const Driver& driver,
                                                      CUcontext context,
                                                      CUdevice device,
                                                      UniqueFd fd,
                                                      uint64_t size);
absl::StatusOr<std::unique_ptr<Memory>> AdoptUnpinned(const Driver& driver,
                                                      CUcontext context,
                                                      UniqueFd fd,
                                                      uint64_t size);

}  // namespace peercopy::cuda

#endif  // PEERCOPY_LIB_DEVICE_CUDA_CUDA_MEMORY_H_
