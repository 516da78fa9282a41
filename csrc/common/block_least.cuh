// A block's choice of one point, for kernels whose steps follow one another.
#pragma once

#include "common/launch.cuh"
#include "common/ranked.cuh"

namespace toothops::gpu {

constexpr int kMostReducingThreads = 512;
constexpr int kReducingBytes = 2048;  // block_least's static shared memory, rounded up

// Whole warps, enough for each thread to have `each` of the items.
inline unsigned reducing_threads(int64_t items, int each) {
  return std::min<int64_t>(divide_up(items, each * kWarpSize) * kWarpSize, kMostReducingThreads);
}

// A key for numbers of either sign. Adding zero turns -0 into 0.
template <class T>
__device__ __forceinline__ Bits<T> ordered_bits(T value) {
  constexpr Bits<T> kSign = Bits<T>{1} << (8 * sizeof(T) - 1);
  const Bits<T> bits = to_bits(value + T{0});
  return bits & kSign ? ~bits : bits | kSign;
}

// The least of the candidates that one `speaking` lane of each warp brings, at the cost of one barrier. Successive
// steps use different slots, so a warp that runs ahead overwrites nothing that a slow one still has to read.
// Candidate is Ranked<T> or derives from it.
template <class T, class Candidate>
__device__ __forceinline__ Candidate block_least(const Candidate& own, bool speaking, uint32_t step) {
  __shared__ Candidate slots[2][kMostReducingThreads / kWarpSize];
  Candidate* warps = slots[step % 2];
  if (speaking) warps[warp_id()] = own;
  __syncthreads();
  Ranked<T> rank = Ranked<T>::none();
  if (lane_id() < blockDim.x / kWarpSize) rank = warps[lane_id()];
  const Ranked<T> least = warp_least(rank);
  if constexpr (std::is_same_v<Candidate, Ranked<T>>) {
    return least;
  } else {
    return warps[lane_holding(rank, least)];
  }
}

}  // namespace toothops::gpu
