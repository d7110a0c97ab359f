#include "lib/device/cuda/cuda_context.h"

#include <deque>
#include <vector>

#include "absl/memory/memory.h"
#include "lib/base/status.h"

namespace peercopy::cuda {
namespace {

// Fences are polled events. Callbacks would not run after an error, and plain
// copies and memsets return before their bytes have landed.
class CudaStream final : public Stream {
 public:
  CudaStream(const Driver& driver, CUcontext context, CUstream stream)
      : driver_(driver), context_(context), stream_(stream) {}

  ~CudaStream() override {
    ScopedContext scope(driver_, context_);
    spare_.insert(spare_.end(), recorded_.begin(), recorded_.end());
    for (CUevent event : spare_) {
      LogIfError(CUDA_CALL(driver_, cuEventDestroy, event));
    }
    LogIfError(CUDA_CALL(driver_, cuStreamDestroy, stream_));
  }

  absl::Status Copy(Address destination, Address source,
                    uint64_t size) override {
    ScopedContext scope(driver_, context_);
    RETURN_IF_ERROR(scope.status());
    return CUDA_CALL(driver_, cuMemcpyAsync, destination, source, size,
                     stream_);
  }

  absl::Status Fill(Address destination, uint8_t value,
                    uint64_t size) override {
    ScopedContext scope(driver_, context_);
    RETURN_IF_ERROR(scope.status());
    return CUDA_CALL(driver_, cuMemsetD8Async, destination, value, size,
                     stream_);
  }

  absl::Status Fence() override {
    ScopedContext scope(driver_, context_);
    RETURN_IF_ERROR(scope.status());
    if (spare_.empty()) {
      CUevent event;
      RETURN_IF_ERROR(
          CUDA_CALL(driver_, cuEventCreate, &event, CU_EVENT_DISABLE_TIMING));
      spare_.push_back(event);
    }
    RETURN_IF_ERROR(CUDA_CALL(driver_, cuEventRecord, spare_.back(), stream_));
    recorded_.push_back(spare_.back());
    spare_.pop_back();
    return absl::OkStatus();
  }

  absl::StatusOr<uint64_t> Poll() override {
    ScopedContext scope(driver_, context_);
    RETURN_IF_ERROR(scope.status());
    while (!recorded_.empty()) {
      const CUresult result = driver_.cuEventQuery(recorded_.front());
      if (result == CUDA_ERROR_NOT_READY) break;
      RETURN_IF_ERROR(driver_.ToStatus(result, "device work"));
      spare_.push_back(recorded_.front());
      recorded_.pop_front();
      ++fences_passed_;
    }
    return fences_passed_;
  }

 private:
  const Driver& driver_;
  const CUcontext context_;
  const CUstream stream_;
  std::deque<CUevent> recorded_;
  std::vector<CUevent> spare_;
  uint64_t fences_passed_ = 0;
};

}  // namespace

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
  return absl::WrapUnique(new CudaContext(driver, device, handle, dedicated));
}

CudaContext::~CudaContext() {
  LogIfError(dedicated_
                 ? CUDA_CALL(driver_, cuCtxDestroy, handle_)
                 : CUDA_CALL(driver_, cuDevicePrimaryCtxRelease, device_));
}

absl::StatusOr<std::unique_ptr<Stream>> CudaContext::CreateStream() {
  ScopedContext scope(driver_, handle_);
  RETURN_IF_ERROR(scope.status());
  CUstream stream;
  RETURN_IF_ERROR(
      CUDA_CALL(driver_, cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
  return std::make_unique<CudaStream>(driver_, handle_, stream);
}

}  // namespace peercopy::cuda
