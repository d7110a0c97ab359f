#ifndef PEERCOPY_LIB_DEVICE_CUDA_CUBLAS_H_
#define PEERCOPY_LIB_DEVICE_CUDA_CUBLAS_H_

#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/cuda/driver.h"
#include "lib/device/gemm.h"

namespace peercopy::cuda {

// A cuBLAS handle on one stream. Its context must be current for every call,
// and when it is destroyed.
class Cublas {
 public:
  // Loads the library if nobody has. Slow.
  static absl::StatusOr<std::unique_ptr<Cublas>> Open(CUstream stream);
  ~Cublas();

  absl::Status Multiply(const Gemm& gemm) const;

 private:
  struct Library;

  explicit Cublas(const Library& library) : library_(library) {}

  const Library& library_;
  void* handle_ = nullptr;
};

}  // namespace peercopy::cuda

#endif  // PEERCOPY_LIB_DEVICE_CUDA_CUBLAS_H_
