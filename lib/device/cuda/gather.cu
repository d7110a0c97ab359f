// Copies many segments, of any alignment and length, in one launch.

#include "lib/device/cuda/gather.h"

namespace peercopy::cuda {
namespace {

constexpr uint32_t kLanes = 32;

// Sixteen bytes from an address that is `skew` past a multiple of 16. The two
// aligned loads each hold a wanted byte, so neither leaves the allocation.
__device__ uint4 LoadSkewed(const uint4* aligned, uint32_t skew) {
  const uint4 low = aligned[0];
  const uint4 high = aligned[1];
  uint32_t word[8] = {low.x,  low.y,  low.z,  low.w,
                      high.x, high.y, high.z, high.w};
  // Constant indices keep the words in registers.
  if (skew & 8) {
    for (int i = 0; i < 6; ++i) word[i] = word[i + 2];
  }
  if (skew & 4) {
    for (int i = 0; i < 5; ++i) word[i] = word[i + 1];
  }
  const uint32_t bits = skew % 4 * 8;
  return {__funnelshift_r(word[0], word[1], bits),
          __funnelshift_r(word[1], word[2], bits),
          __funnelshift_r(word[2], word[3], bits),
          __funnelshift_r(word[3], word[4], bits)};
}

// A warp copies up to kGatherPiece bytes: single bytes until the destination is
// aligned, then vectors, then the bytes that are left.
__device__ void CopyPiece(char* to, const char* from, uint32_t size,
                          uint32_t lane) {
  constexpr uint32_t kVector = sizeof(uint4);
  constexpr uint32_t kRounds = kGatherPiece / kVector / kLanes;
  const uint32_t head = min(
      size, static_cast<uint32_t>(-reinterpret_cast<uint64_t>(to) % kVector));
  const uint32_t vectors = (size - head) / kVector;
  const uint32_t skew = reinterpret_cast<uint64_t>(from + head) % kVector;
  const auto* source = reinterpret_cast<const uint4*>(from + head - skew);
  auto* destination = reinterpret_cast<uint4*>(to + head);

  uint4 loaded[kRounds];
#pragma unroll
  for (uint32_t round = 0; round < kRounds; ++round) {
    const uint32_t index = round * kLanes + lane;
    if (index < vectors)
      loaded[round] =
          skew == 0 ? source[index] : LoadSkewed(source + index, skew);
  }
  const uint32_t edge = lane < head ? lane : lane + vectors * kVector;
  if (edge < size) to[edge] = from[edge];
#pragma unroll
  for (uint32_t round = 0; round < kRounds; ++round) {
    const uint32_t index = round * kLanes + lane;
    if (index < vectors) destination[index] = loaded[round];
  }
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kGatherThreads)
    PeercopyGather(GatherArguments work) {
  const uint32_t tasks = work.count * work.warps_per_segment;
  for (uint32_t task = blockIdx.x * kGatherWarps + threadIdx.x / kLanes;
       task < tasks; task += gridDim.x * kGatherWarps) {
    const Segment segment =
        work.table ? work.table[task / work.warps_per_segment] : work.only;
    for (uint64_t offset =
             uint64_t{task % work.warps_per_segment} * kGatherPiece;
         offset < segment.size;
         offset += uint64_t{work.warps_per_segment} * kGatherPiece) {
      CopyPiece(reinterpret_cast<char*>(segment.destination + offset),
                reinterpret_cast<const char*>(segment.source + offset),
                min(segment.size - offset, uint64_t{kGatherPiece}),
                threadIdx.x % kLanes);
    }
  }

  __syncthreads();
  if (threadIdx.x != 0) return;
  __threadfence_system();
  if (gridDim.x > 1) {
    if (atomicInc(work.blocks_done, gridDim.x - 1) != gridDim.x - 1) return;
    __threadfence_system();
  }
  *work.flag = work.serial;
}

}  // namespace peercopy::cuda
