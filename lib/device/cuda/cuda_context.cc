#include "lib/device/cuda/cuda_context.h"

#include "absl/memory/memory.h"
#include "lib/base/status.h"
#include "lib/device/cuda/cuda_stream.h"

extern "C" const unsigned long long kPeercopyGatherImage[];

namespace peercopy::cuda {

absl::StatusOr<std::unique_ptr<CudaContext>> CudaContext::Open(
    const Driver& driver, CUdevice device, bool dedicated) {
  CUcontext handle;
  if (dedicated) {
    RETURN_IF_ERROR(
        CUDA_CALL(driver, cuCtxCreate, &handle, nullptr, 0, 0, device));
    // Creating a context also makes it current.
    LogIfError(CUDA_CALL(driver, cuCtxPopCurrent, &handle));
  } else {
    RETURN_IF_ERROR(
        CUDA_CALL(driver, cuDevicePrimaryCtxRetain, &handle, device));
  }
  auto context =
      absl::WrapUnique(new CudaContext(driver, device, handle, dedicated));
  context->gather_status_ = context->LoadGather();
  if (absl::IsResourceExhausted(context->gather_status_)) {
    return context->gather_status_;
  }
  return context;
}

absl::Status CudaContext::LoadGather() {
  int reaches_pinned = 0;
  RETURN_IF_ERROR(CUDA_CALL(
      driver_, cuDeviceGetAttribute, &reaches_pinned,
      CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, device_));
  if (reaches_pinned == 0) {
    return absl::UnimplementedError("device code cannot use host addresses");
  }
  ScopedContext scope(driver_, handle_);
  RETURN_IF_ERROR(scope.status());
  RETURN_IF_ERROR(
      CUDA_CALL(driver_, cuModuleLoadData, &module_, kPeercopyGatherImage));
  return CUDA_CALL(driver_, cuModuleGetFunction, &gather_, module_,
                   "PeercopyGather");
}

CudaContext::~CudaContext() {
  if (module_ != nullptr) {
    ScopedContext scope(driver_, handle_);
    LogIfError(CUDA_CALL(driver_, cuModuleUnload, module_));
  }
  LogIfError(dedicated_
                 ? CUDA_CALL(driver_, cuCtxDestroy, handle_)
                 : CUDA_CALL(driver_, cuDevicePrimaryCtxRelease, device_));
}

absl::StatusOr<std::unique_ptr<Stream>> CudaContext::CreateStream() {
  return CreateCudaStream(driver_, handle_, gather_);
}

}  // namespace peercopy::cuda
