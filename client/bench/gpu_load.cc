#include "client/bench/gpu_load.h"

#include <future>

#include "absl/cleanup/cleanup.h"
#include "absl/memory/memory.h"
#include "lib/base/status.h"

extern "C" const unsigned long long kPeercopySpinImage[];

namespace peercopy::bench {

absl::StatusOr<std::unique_ptr<GpuLoad>> GpuLoad::Start(int device) {
  ASSIGN_OR_RETURN(const cuda::Driver driver, cuda::Driver::Load());
  CUcontext context;
  RETURN_IF_ERROR(
      CUDA_CALL(driver, cuDevicePrimaryCtxRetain, &context, device));
  auto load = absl::WrapUnique(new GpuLoad(driver));
  std::packaged_task<absl::Status(std::stop_token)> task(
      [self = load.get(), context](const std::stop_token& stop) {
        return self->Run(context, stop);
      });
  std::future<absl::Status> ended = task.get_future();
  load->thread_ = std::jthread(std::move(task));
  while (load->launches() == 0) {
    if (ended.wait_for(std::chrono::milliseconds(1)) ==
        std::future_status::ready) {
      return ended.get();
    }
  }
  return load;
}

absl::Status GpuLoad::Run(CUcontext context, const std::stop_token& stop) {
  const cuda::ScopedContext scope(driver_, context);
  CUmodule module;
  RETURN_IF_ERROR(
      CUDA_CALL(driver_, cuModuleLoadData, &module, kPeercopySpinImage));
  const absl::Cleanup unload = [&] { driver_.cuModuleUnload(module); };
  CUfunction spin;
  RETURN_IF_ERROR(
      CUDA_CALL(driver_, cuModuleGetFunction, &spin, module, "PeercopySpin"));
  // While one stream is waited for, the other has work queued.
  CUstream streams[2] = {};
  const absl::Cleanup destroy = [&] {
    for (CUstream stream : streams) {
      if (stream != nullptr &&
          driver_.cuStreamSynchronize(stream) == CUDA_SUCCESS) {
        driver_.cuStreamDestroy(stream);
      }
    }
  };
  for (CUstream& stream : streams) {
    RETURN_IF_ERROR(
        CUDA_CALL(driver_, cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
  }
  // About a millisecond on a large GPU.
  int steps = 50'000;
  void* parameters[] = {&steps};
  for (; !stop.stop_requested(); ++launches_) {
    CUstream stream = streams[launches_ % 2];
    RETURN_IF_ERROR(CUDA_CALL(driver_, cuStreamSynchronize, stream));
    RETURN_IF_ERROR(CUDA_CALL(driver_, cuLaunchKernel, spin, 4096, 1, 1, 256, 1,
                              1, 0, stream, parameters, nullptr));
  }
  return absl::OkStatus();
}

}  // namespace peercopy::bench
