#include "lib/device/host/host_gemm.h"

#include <Eigen/Core>

namespace peercopy {
namespace {

template <typename Number>
void Multiply(const Gemm& gemm) {
  using Matrix = Eigen::Matrix<Number, Eigen::Dynamic, Eigen::Dynamic>;
  const auto at = [](uint64_t address, uint64_t rows, uint64_t columns,
                     uint64_t step) {
    return Eigen::Map<Matrix, Eigen::Unaligned, Eigen::OuterStride<>>(
        reinterpret_cast<Number*>(address), rows, columns,
        Eigen::OuterStride<>(step));
  };
  // A tile is small, so copying it in order costs little beside the product.
  const auto operand = [&](uint64_t address, uint64_t rows, uint64_t columns,
                           uint64_t step, bool transposed) {
    return transposed ? Matrix(at(address, columns, rows, step).transpose())
                      : Matrix(at(address, rows, columns, step));
  };
  auto c = at(gemm.c, gemm.m, gemm.n, gemm.ldc);
  // As in BLAS, a factor of 0 hides even a NaN.
  if (gemm.beta == 0) {
    c.setZero();
  } else {
    c *= static_cast<Number>(gemm.beta);
  }
  if (gemm.alpha == 0) return;
  c.noalias() += static_cast<Number>(gemm.alpha) *
                 operand(gemm.a, gemm.m, gemm.k, gemm.lda, gemm.transpose_a) *
                 operand(gemm.b, gemm.k, gemm.n, gemm.ldb, gemm.transpose_b);
}

}  // namespace

void MultiplyOnHost(const Gemm& gemm) {
  gemm.element_bytes == sizeof(float) ? Multiply<float>(gemm)
                                      : Multiply<double>(gemm);
}

}  // namespace peercopy
