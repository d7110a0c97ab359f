#ifndef PEERCOPY_LIB_CUDA_DRIVER_H_
#define PEERCOPY_LIB_CUDA_DRIVER_H_

#include <cuda.h>
#include <cudaTypedefs.h>

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

// Each function with the version in its typedef's name. Asking for exactly that
// version keeps its arguments the same on every driver from 12.0 on.
#define PEERCOPY_CUDA_FUNCTIONS(X)         \
  X(cuCtxCreate, 11040)                    \
  X(cuCtxDestroy, 4000)                    \
  X(cuCtxGetCurrent, 4000)                 \
  X(cuCtxGetDevice, 2000)                  \
  X(cuCtxPopCurrent, 4000)                 \
  X(cuCtxPushCurrent, 4000)                \
  X(cuCtxSynchronize, 2000)                \
  X(cuDeviceCanAccessPeer, 4000)           \
  X(cuDeviceGet, 2000)                     \
  X(cuDeviceGetAttribute, 2000)            \
  X(cuDeviceGetCount, 2000)                \
  X(cuDeviceGetName, 2000)                 \
  X(cuDeviceGetPCIBusId, 4010)             \
  X(cuDeviceGetUuid, 11040)                \
  X(cuDevicePrimaryCtxRelease, 11000)      \
  X(cuDevicePrimaryCtxRetain, 7000)        \
  X(cuDeviceTotalMem, 3020)                \
  X(cuDriverGetVersion, 2020)              \
  X(cuEventCreate, 2000)                   \
  X(cuEventDestroy, 4000)                  \
  X(cuEventQuery, 2000)                    \
  X(cuEventRecord, 2000)                   \
  X(cuGetErrorString, 6000)                \
  X(cuInit, 2000)                          \
  X(cuIpcCloseMemHandle, 4010)             \
  X(cuIpcGetMemHandle, 4010)               \
  X(cuIpcOpenMemHandle, 11000)             \
  X(cuLaunchKernel, 4000)                  \
  X(cuMemAddressFree, 10020)               \
  X(cuMemAddressReserve, 10020)            \
  X(cuMemAlloc, 3020)                      \
  X(cuMemCreate, 10020)                    \
  X(cuMemExportToShareableHandle, 10020)   \
  X(cuMemFree, 3020)                       \
  X(cuMemFreeHost, 2000)                   \
  X(cuMemGetAddressRange, 3020)            \
  X(cuMemGetAllocationGranularity, 10020)  \
  X(cuMemGetInfo, 3020)                    \
  X(cuMemHostAlloc, 2020)                  \
  X(cuMemHostRegister, 6050)               \
  X(cuMemHostUnregister, 4000)             \
  X(cuMemImportFromShareableHandle, 10020) \
  X(cuMemMap, 10020)                       \
  X(cuMemRelease, 10020)                   \
  X(cuMemSetAccess, 10020)                 \
  X(cuMemUnmap, 10020)                     \
  X(cuMemcpy2DAsync, 3020)                 \
  X(cuMemcpyAsync, 4000)                   \
  X(cuMemsetD8Async, 3020)                 \
  X(cuModuleGetFunction, 2000)             \
  X(cuModuleLoadData, 2000)                \
  X(cuModuleUnload, 2000)                  \
  X(cuPointerGetAttribute, 4000)           \
  X(cuStreamCreate, 2000)                  \
  X(cuStreamDestroy, 4000)                 \
  X(cuStreamGetCtx, 9020)                  \
  X(cuStreamQuery, 2000)                   \
  X(cuStreamSynchronize, 2000)             \
  X(cuStreamWaitEvent, 3020)

// Calls a driver function and gives its result as a status.
#define CUDA_CALL(driver, function, ...) \
  (driver).ToStatus((driver).function(__VA_ARGS__), #function)

namespace peercopy::cuda {

inline constexpr char kDriverLibrary[] = "libcuda.so.1";

// The CUDA driver API, loaded at run time so that one binary starts anywhere.
// The library is never unloaded.
struct Driver {
  // Loads and initialises the driver. NotFound means that none is installed;
  // any other error, that it is broken.
  static absl::StatusOr<Driver> Load(const char* library = kDriverLibrary);

  // The same without initialising it, which a later fork() would not survive.
  static absl::StatusOr<Driver> Open(const char* library = kDriverLibrary);

  absl::Status ToStatus(CUresult result, std::string_view call) const {
    return result == CUDA_SUCCESS ? absl::OkStatus() : ToError(result, call);
  }
  absl::Status ToError(CUresult result, std::string_view call) const;

  // As nvidia-smi prints it: "GPU-" and 32 hexadecimal digits in five groups.
  absl::StatusOr<std::string> Uuid(CUdevice device) const;

#define PEERCOPY_DECLARE(name, version) PFN_##name##_v##version name = nullptr;
  // cuda.h renames some functions, and so these members, to name_v2.
  PEERCOPY_CUDA_FUNCTIONS(PEERCOPY_DECLARE)
#undef PEERCOPY_DECLARE
};

// Logs a failure where there is nobody to return it to.
void LogIfError(const absl::Status& status);

// Makes a context current on this thread, then restores the one before.
class ScopedContext {
 public:
  ScopedContext(const Driver& driver, CUcontext context) : driver_(driver) {
    CUcontext current = nullptr;
    driver.cuCtxGetCurrent(&current);
    if (current == context) return;
    status_ = CUDA_CALL(driver, cuCtxPushCurrent, context);
    pushed_ = status_.ok();
  }
  ~ScopedContext() {
    CUcontext popped;
    if (pushed_) LogIfError(CUDA_CALL(driver_, cuCtxPopCurrent, &popped));
  }
  ScopedContext(const ScopedContext&) = delete;
  ScopedContext& operator=(const ScopedContext&) = delete;

  const absl::Status& status() const { return status_; }

 private:
  const Driver& driver_;
  absl::Status status_;
  bool pushed_ = false;
};

}  // namespace peercopy::cuda

#endif  // PEERCOPY_LIB_CUDA_DRIVER_H_
