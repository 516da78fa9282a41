// A point's place in an order: by key, then by index. Every choice in search and sampling is a least Ranked.
#pragma once

#include <type_traits>

#include "common/warp.cuh"

namespace toothops::gpu {

constexpr uint32_t kNoIndex = 0xffffffffu;

// Distances are never negative, so their bits order as they do.
__device__ __forceinline__ uint32_t to_bits(float value) { return __float_as_uint(value); }
__device__ __forceinline__ uint64_t to_bits(double value) { return __double_as_longlong(value); }
__device__ __forceinline__ float from_bits(uint32_t bits) { return __uint_as_float(bits); }
__device__ __forceinline__ double from_bits(uint64_t bits) { return __longlong_as_double(bits); }

template <class T>
using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

template <class T>
struct alignas(2 * sizeof(T)) Ranked {
  uint32_t index;
  Bits<T> key;

  // Comes after every point.
  __device__ static Ranked none() { return {kNoIndex, ~Bits<T>{0}}; }
  __device__ bool exists() const { return index != kNoIndex; }

  __device__ bool operator<(const Ranked& other) const {
    if constexpr (sizeof(T) == 4) {
      return (uint64_t{key} << 32 | index) < (uint64_t{other.key} << 32 | other.index);
    } else {
      return key < other.key || (key == other.key && index < other.index);
    }
  }

  __device__ Ranked from_lane(int lane) const {
    return {__shfl_sync(kFullWarp, index, lane), __shfl_sync(kFullWarp, key, lane)};
  }
};

__device__ __forceinline__ int first_lane(unsigned lanes) { return __ffs(lanes) - 1; }

// Every lane gets the warp's least. It goes 32 bits at a time, which is one instruction each from sm_80.
template <class T>
__device__ __forceinline__ Ranked<T> warp_least(const Ranked<T>& own) {
  Bits<T> key;
  if constexpr (sizeof(T) == 4) {
    key = warp_min(own.key);
  } else {
    const uint32_t own_high = own.key >> 32, high = warp_min(own_high);
    key = uint64_t{high} << 32 | warp_min(own_high == high ? static_cast<uint32_t>(own.key) : ~0u);
  }
  return {warp_min(own.key == key ? own.index : kNoIndex), key};
}

// The first lane whose `own` is `wanted`. No two lanes hold the same point.
template <class T>
__device__ __forceinline__ int lane_holding(const Ranked<T>& own, const Ranked<T>& wanted) {
  return first_lane(__ballot_sync(kFullWarp, own.index == wanted.index));
}

}  // namespace toothops::gpu
