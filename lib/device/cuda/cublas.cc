#include "lib/device/cuda/cublas.h"

#include <dlfcn.h>

#include "absl/memory/memory.h"
#include "lib/base/status.h"
#include "peercopy/errors.h"

namespace peercopy::cuda {

// The few functions that are needed, as cublas_api.h declares them from CUDA 12
// on. Each gives 0 for success.
struct Cublas::Library {
  template <typename Number>
  using GemmFunction = int (*)(void* handle, int transpose_a, int transpose_b,
                               int64_t m, int64_t n, int64_t k,
                               const Number* alpha, CUdeviceptr a, int64_t lda,
                               CUdeviceptr b, int64_t ldb, const Number* beta,
                               CUdeviceptr c, int64_t ldc);

  // A failure is not remembered, so the library can be installed under a
  // running daemon.
  static absl::StatusOr<const Library*> Load() {
    void* file = dlopen("libcublas.so.13", RTLD_NOW);
    if (file == nullptr) file = dlopen("libcublas.so.12", RTLD_NOW);
    if (file == nullptr) {
      return Error(
          Reason::kLibraryMissing,
          "multiplying needs cuBLAS 13 or 12 on the daemon's library path: %s",
          dlerror());
    }
    static const Library library = [file] {
      Library found;
      const auto resolve = [file]<typename Function>(const char* name,
                                                     Function& function) {
        function = reinterpret_cast<Function>(dlsym(file, name));
        return function != nullptr;
      };
      found.whole = resolve("cublasCreate_v2", found.create) &&
                    resolve("cublasDestroy_v2", found.destroy) &&
                    resolve("cublasSetStream_v2", found.set_stream) &&
                    resolve("cublasGetStatusString", found.explain) &&
                    resolve("cublasSgemm_v2_64", found.sgemm) &&
                    resolve("cublasDgemm_v2_64", found.dgemm);
      return found;
    }();
    if (library.whole) return &library;
    return Error(Reason::kLibraryMissing,
                 "the cuBLAS that was found lacks functions of version 12");
  }

  absl::Status ToStatus(int result, Reason reason) const {
    constexpr int kAllocationFailed = 3;
    if (result == 0) return absl::OkStatus();
    return Error(
        result == kAllocationFailed ? Reason::kOutOfDeviceMemory : reason,
        "cuBLAS failed: %s", explain(result));
  }

  bool whole = false;
  int (*create)(void** handle) = nullptr;
  int (*destroy)(void* handle) = nullptr;
  int (*set_stream)(void* handle, CUstream stream) = nullptr;
  const char* (*explain)(int result) = nullptr;
  GemmFunction<float> sgemm = nullptr;
  GemmFunction<double> dgemm = nullptr;
};

absl::StatusOr<std::unique_ptr<Cublas>> Cublas::Open(CUstream stream) {
  ASSIGN_OR_RETURN(const Library* library, Library::Load());
  auto cublas = absl::WrapUnique(new Cublas(*library));
  RETURN_IF_ERROR(library->ToStatus(library->create(&cublas->handle_),
                                    Reason::kLibraryMissing));
  RETURN_IF_ERROR(library->ToStatus(
      library->set_stream(cublas->handle_, stream), Reason::kLibraryMissing));
  return cublas;
}

Cublas::~Cublas() {
  if (handle_ != nullptr) library_.destroy(handle_);
}

absl::Status Cublas::Multiply(const Gemm& gemm) const {
  const auto call =
      [&]<typename Number>(Library::GemmFunction<Number> function) {
        const Number alpha = gemm.alpha;
        const Number beta = gemm.beta;
        return function(handle_, gemm.transpose_a, gemm.transpose_b, gemm.m,
                        gemm.n, gemm.k, &alpha, gemm.a, gemm.lda, gemm.b,
                        gemm.ldb, &beta, gemm.c, gemm.ldc);
      };
  return library_.ToStatus(gemm.element_bytes == sizeof(float)
                               ? call(library_.sgemm)
                               : call(library_.dgemm),
                           Reason::kDeviceFailed);
}

}  // namespace peercopy::cuda
