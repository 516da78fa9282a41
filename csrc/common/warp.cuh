// Reductions and scans across a warp. All 32 lanes must call them, and the order of additions is fixed.
#pragma once

#include <cuda_runtime.h>

#include <type_traits>

namespace toothops {

constexpr int kWarpSize = 32;
constexpr unsigned kFullWarp = 0xffffffffu;

// For one-dimensional blocks.
__device__ __forceinline__ int lane_id() { return threadIdx.x % kWarpSize; }
__device__ __forceinline__ int warp_id() { return threadIdx.x / kWarpSize; }
__device__ __forceinline__ unsigned lanes_below() { return (1u << lane_id()) - 1; }

// Combines each aligned group of Width lanes; every lane gets its group's result.
template <int Width = kWarpSize, class T, class Combine>
__device__ __forceinline__ T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int distance = Width / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kFullWarp, value, distance));
  }
  return value;
}

// From sm_80 one `redux` instruction reduces a warp of 32-bit integers.
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
#define TOOTHOPS_TRY_REDUX(intrinsic)                                          \
  if constexpr (Width == kWarpSize && std::is_integral_v<T> && sizeof(T) == 4) \
    return intrinsic(kFullWarp, value);                                        \
  else
#else
#define TOOTHOPS_TRY_REDUX(intrinsic)
#endif

template <int Width = kWarpSize, class T>
__device__ __forceinline__ T warp_sum(T value) {
  TOOTHOPS_TRY_REDUX(__reduce_add_sync)
  return warp_reduce<Width>(value, [](T a, T b) { return a + b; });
}

// For warp_min and warp_max, no lane may hold NaN.
template <int Width = kWarpSize, class T>
__device__ __forceinline__ T warp_min(T value) {
  TOOTHOPS_TRY_REDUX(__reduce_min_sync)
  return warp_reduce<Width>(value, [](T a, T b) { return b < a ? b : a; });
}

template <int Width = kWarpSize, class T>
__device__ __forceinline__ T warp_max(T value) {
  TOOTHOPS_TRY_REDUX(__reduce_max_sync)
  return warp_reduce<Width>(value, [](T a, T b) { return a < b ? b : a; });
}

#undef TOOTHOPS_TRY_REDUX

// Lane i gets the sum of lanes 0 to i.
template <class T>
__device__ __forceinline__ T warp_inclusive_sum(T value) {
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const T below = __shfl_up_sync(kFullWarp, value, distance);
    if (lane_id() >= distance) value += below;
  }
  return value;
}

}  // namespace toothops
