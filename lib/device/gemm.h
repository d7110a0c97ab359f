#ifndef PEERCOPY_LIB_DEVICE_GEMM_H_
#define PEERCOPY_LIB_DEVICE_GEMM_H_

#include <algorithm>
#include <cstdint>

namespace peercopy {

// C = alpha op(A) op(B) + beta C on column-major matrices, as BLAS has it. C is
// m by n, and neither is 0.
struct Gemm {
  // The parts with no side over `edge`, in an order in which they add up to the
  // whole.
  uint64_t TileCount(uint64_t edge) const {
    return Along(m, edge) * Along(n, edge) * Along(k, edge);
  }

  Gemm Tile(uint64_t index, uint64_t edge) const {
    const uint64_t depth = index % Along(k, edge) * edge;
    const uint64_t row = index / Along(k, edge) % Along(m, edge) * edge;
    const uint64_t column = index / Along(k, edge) / Along(m, edge) * edge;
    Gemm tile = *this;
    tile.m = std::min(edge, m - row);
    tile.n = std::min(edge, n - column);
    tile.k = std::min(edge, k - depth);
    tile.a +=
        element_bytes * (transpose_a ? depth + row * lda : row + depth * lda);
    tile.b += element_bytes *
              (transpose_b ? column + depth * ldb : depth + column * ldb);
    tile.c += element_bytes * (row + column * ldc);
    if (depth > 0) tile.beta = 1;
    return tile;
  }

  static uint64_t Along(uint64_t length, uint64_t edge) {
    return std::max<uint64_t>((length + edge - 1) / edge, 1);
  }

  // Of a float or of a double.
  uint64_t element_bytes = 0;
  bool transpose_a = false;
  bool transpose_b = false;
  uint64_t m = 0;
  uint64_t n = 0;
  uint64_t k = 0;
  double alpha = 1;
  double beta = 0;
  // Addresses, and the elements from one column to the next.
  uint64_t a = 0;
  uint64_t b = 0;
  uint64_t c = 0;
  uint64_t lda = 0;
  uint64_t ldb = 0;
  uint64_t ldc = 0;
};

}  // namespace peercopy

#endif  // PEERCOPY_LIB_DEVICE_GEMM_H_
