#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

#include "absl/log/check.h"
#include "client/bench/measure.h"
#include "lib/base/units.h"
#include "lib/cuda/driver.h"
#include "tests/benchmarks/baselines.h"

#define CUDA_CHECK(...) CHECK_OK(CUDA_CALL(driver_, __VA_ARGS__))

namespace peercopy::bench {
namespace {

// Two device buffers and a pinned one, from the driver's ordinary allocators.
// The process's exit releases them.
class Gpu {
 public:
  static constexpr int kSlots = 4;

  explicit Gpu(uint64_t size) : size_(size), bytes_(size) {
    CUcontext context;
    CUDA_CHECK(cuDevicePrimaryCtxRetain, &context, 0);
    CUDA_CHECK(cuCtxPushCurrent, context);
    CUDA_CHECK(cuMemAlloc, &source_, size);
    CUDA_CHECK(cuMemAlloc, &destination_, size);
    CUDA_CHECK(cuMemHostAlloc, &pinned_, size, 0);
    CUDA_CHECK(cuStreamCreate, &down_, CU_STREAM_NON_BLOCKING);
    CUDA_CHECK(cuStreamCreate, &up_, CU_STREAM_NON_BLOCKING);
    for (auto* events : {&downloaded_, &uploaded_}) {
      for (CUevent& event : *events) {
        CUDA_CHECK(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
      }
    }
    std::memcpy(pinned_, bytes_.span().data(), size);
    Copy(source_, pinned());
  }

  template <typename Run>
  double Time(Run run) {
    CUDA_CHECK(cuMemsetD8Async, destination_, 0, size_, up_);
    const double seconds = *MedianSeconds([&] {
      run();
      return absl::OkStatus();
    });
    Copy(pinned(), destination_);
    CHECK_EQ(std::memcmp(pinned_, bytes_.span().data(), size_), 0);
    return seconds;
  }

  void Direct() { Copy(destination_, source_); }

  void Sequential() {
    Copy(pinned(), source_);
    Copy(destination_, pinned());
  }

  double BehindBulk(uint64_t size) {
    const auto start_bulk = [&] {
      CUDA_CHECK(cuStreamSynchronize, down_);
      for (int i = 0; i < 5; ++i) {
        CUDA_CHECK(cuMemcpyAsync, source_, pinned(), size_, down_);
      }
      return absl::OkStatus();
    };
    return *MedianSeconds(
        [&] {
          CUDA_CHECK(cuMemcpyAsync, destination_, pinned(), size, up_);
          return CUDA_CALL(driver_, cuStreamSynchronize, up_);
        },
        start_bulk);
  }

  void Pipelined(uint64_t chunk) {
    for (uint64_t index = 0; index * chunk < size_; ++index) {
      const int slot = index % kSlots;
      const uint64_t offset = index * chunk;
      const uint64_t size = std::min(chunk, size_ - offset);
      CUDA_CHECK(cuStreamWaitEvent, down_, uploaded_[slot], 0);
      CUDA_CHECK(cuMemcpyAsync, pinned() + slot * chunk, source_ + offset, size,
                 down_);
      CUDA_CHECK(cuEventRecord, downloaded_[slot], down_);
      CUDA_CHECK(cuStreamWaitEvent, up_, downloaded_[slot], 0);
      CUDA_CHECK(cuMemcpyAsync, destination_ + offset, pinned() + slot * chunk,
                 size, up_);
      CUDA_CHECK(cuEventRecord, uploaded_[slot], up_);
    }
    CUDA_CHECK(cuStreamSynchronize, up_);
  }

 private:
  CUdeviceptr pinned() const { return reinterpret_cast<CUdeviceptr>(pinned_); }

  void Copy(CUdeviceptr to, CUdeviceptr from) {
    CUDA_CHECK(cuMemcpyAsync, to, from, size_, up_);
    CUDA_CHECK(cuStreamSynchronize, up_);
  }

  const cuda::Driver driver_ = cuda::Driver::Load().value();
  const uint64_t size_;
  const RandomBytes bytes_;
  CUdeviceptr source_ = 0;
  CUdeviceptr destination_ = 0;
  void* pinned_ = nullptr;
  CUstream down_ = nullptr;
  CUstream up_ = nullptr;
  std::array<CUevent, kSlots> downloaded_{};
  std::array<CUevent, kSlots> uploaded_{};
};

}  // namespace

double DirectCopy(uint64_t size) {
  Gpu gpu(size);
  return gpu.Time([&] { gpu.Direct(); });
}

double DownloadThenUpload(uint64_t size) {
  Gpu gpu(size);
  return gpu.Time([&] { gpu.Sequential(); });
}

double UploadBehindBulk(uint64_t size) { return Gpu(kGiB).BehindBulk(size); }

double PipelinedCopy(uint64_t size) {
  Gpu gpu(size);
  double best = std::numeric_limits<double>::infinity();
  for (const uint64_t chunk : {kMiB, 2 * kMiB, 4 * kMiB, 8 * kMiB, 16 * kMiB}) {
    if (Gpu::kSlots * chunk <= size) {
      best = std::min(best, gpu.Time([&] { gpu.Pipelined(chunk); }));
    }
  }
  return best;
}

}  // namespace peercopy::bench
