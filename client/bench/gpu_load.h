#ifndef PEERCOPY_CLIENT_BENCH_GPU_LOAD_H_
#define PEERCOPY_CLIENT_BENCH_GPU_LOAD_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>

#include "absl/status/statusor.h"
#include "lib/cuda/driver.h"

namespace peercopy::bench {

// Keeps one of this process's GPUs computing, with no gap.
class GpuLoad {
 public:
  static absl::StatusOr<std::unique_ptr<GpuLoad>> Start(int device);

  // How much it has computed so far.
  uint64_t launches() const { return launches_; }

 private:
  explicit GpuLoad(const cuda::Driver& driver) : driver_(driver) {}
  absl::Status Run(CUcontext context, const std::stop_token& stop);

  const cuda::Driver driver_;
  std::atomic<uint64_t> launches_ = 0;
  std::jthread thread_;
};

}  // namespace peercopy::bench

#endif  // PEERCOPY_CLIENT_BENCH_GPU_LOAD_H_
