#ifndef PEERCOPY_LIB_DEVICE_CUDA_CUDA_CONTEXT_H_
#define PEERCOPY_LIB_DEVICE_CUDA_CUDA_CONTEXT_H_

#include <memory>

#include "lib/cuda/driver.h"
#include "lib/device/device.h"

namespace peercopy::cuda {

class CudaContext final : public Context {
 public:
  // A new context if `dedicated`, otherwise the device's primary one.
  static absl::StatusOr<std::unique_ptr<CudaContext>> Open(const Driver& driver,
                                                           CUdevice device,
                                                           bool dedicated);
  ~CudaContext() override;

  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override;
  CUcontext handle() const { return handle_; }
  // Why its streams gather one segment at a time, if they do: the device
  // function needs a CUDA 13 driver and a Turing GPU or later.
  const absl::Status& gather_status() const { return gather_status_; }

 private:
  CudaContext(const Driver& driver, CUdevice device, CUcontext handle,
              bool dedicated)
      : driver_(driver),
        device_(device),
        handle_(handle),
        dedicated_(dedicated) {}

  absl::Status LoadGather();

  const Driver& driver_;
  const CUdevice device_;
  const CUcontext handle_;
  const bool dedicated_;
  CUmodule module_ = nullptr;
  CUfunction gather_ = nullptr;
  absl::Status gather_status_;
};

}  // namespace peercopy::cuda

#endif  // PEERCOPY_LIB_DEVICE_CUDA_CUDA_CONTEXT_H_
