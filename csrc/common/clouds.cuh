// A batch of point clouds on the device, and the distances that search and sampling agree on.
#pragma once

#include "common/launch.cuh"
#include "common/pack.cuh"

namespace toothops::gpu {

template <class T>
struct Clouds {
  const T* data;           // (batch, count, channels)
  const int64_t* lengths;  // (batch,) or null
  int64_t batch, count, channels;

  // Other threads run on for a while after an assertion, so a bad length also reads as an empty cloud.
  __device__ uint32_t length(int64_t cloud) const {
    const int64_t value = lengths ? lengths[cloud] : count;
    const bool in_range = value >= 0 && value <= count;
    device_assert(in_range, "toothops: lengths must lie between 0 and the number of points");
    return in_range ? value : 0;
  }

  __device__ const T* row(int64_t cloud, int64_t index) const { return data + (cloud * count + index) * channels; }
};

template <class T>
struct Point {
  T x, y, z;

  __device__ static Point at(const T* row) { return {row[0], row[1], row[2]}; }
  __device__ bool finite() const { return isfinite(x) && isfinite(y) && isfinite(z); }
};

// The compiler never fuses these intrinsics, so indices that depend on their rounding are the same as on a CPU.
__device__ __forceinline__ float add_square(float sum, float x) { return __fadd_rn(sum, __fmul_rn(x, x)); }
__device__ __forceinline__ double add_square(double sum, double x) { return __dadd_rn(sum, __dmul_rn(x, x)); }
__device__ __forceinline__ float square(float x) { return __fmul_rn(x, x); }
__device__ __forceinline__ double square(double x) { return __dmul_rn(x, x); }

template <class T>
__device__ __forceinline__ T sq_length(T x, T y, T z) {
  return add_square(add_square(square(x), y), z);
}

template <class T>
__device__ __forceinline__ T sq_distance(const Point<T>& a, const Point<T>& b) {
  return sq_length(a.x - b.x, a.y - b.y, a.z - b.z);
}

// Folds the differences of two rows in channel order with sum = step(sum, difference), 16 bytes a load where it can.
template <class T, class Step>
__device__ __forceinline__ T fold_differences(const T* a, const T* b, int64_t channels, Step step) {
  constexpr int kWidth = kPackSize<T>;
  T sum = 0;
  if (channels % kWidth == 0 && (reinterpret_cast<uintptr_t>(a) | reinterpret_cast<uintptr_t>(b)) % 16 == 0) {
#pragma unroll 2
    for (int64_t i = 0; i < channels; i += kWidth) {
      const Pack<T> left = *reinterpret_cast<const Pack<T>*>(a + i), right = *reinterpret_cast<const Pack<T>*>(b + i);
#pragma unroll
      for (int j = 0; j < kWidth; ++j) sum = step(sum, left[j] - right[j]);
    }
  } else {
#pragma unroll 4
    for (int64_t i = 0; i < channels; ++i) sum = step(sum, a[i] - b[i]);
  }
  return sum;
}

}  // namespace toothops::gpu
