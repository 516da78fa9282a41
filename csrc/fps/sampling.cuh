// What the CUDA algorithms of FarthestPoints share. Each finds the output filled with padding, and stops when no point
// is left. A point's state is its squared distance to the nearest sample, or kSpent.
#pragma once

#include "common/block_least.cuh"
#include "common/clouds.cuh"
#include "fps/fps.h"

namespace toothops::gpu {

constexpr int kSpent = -1;  // chosen, not finite or past the length

constexpr int kPointsInRegisters = 8;  // of a thread

// 3 channels, and no more points than one block's registers hold.
template <class T>
void sample_in_registers(const FarthestPoints<T>& fps, const CudaContext& context);

// 3 channels, and at least one point.
template <class T>
void sample_by_buckets(const FarthestPoints<T>& fps, const CudaContext& context);

// Any input.
template <class T>
void sample_by_streaming(const FarthestPoints<T>& fps, const CudaContext& context);

template <class T>
__host__ __device__ Clouds<T> points_of(const FarthestPoints<T>& fps) {
  return {fps.points, fps.lengths, fps.batch, fps.point_count, fps.channels};
}

template <class T>
__device__ bool is_finite(const T* row, int64_t channels) {
  bool finite = true;
#pragma unroll 1
  for (int64_t channel = 0; channel < channels; ++channel) finite &= isfinite(row[channel]);
  return finite;
}

// kNoIndex if the cloud has no finite point. Every warp works it out for itself.
template <class T>
__device__ uint32_t first_sample(const FarthestPoints<T>& fps, int64_t cloud, uint32_t length) {
  const auto usable = [&](int64_t i) { return i < length && is_finite(points_of(fps).row(cloud, i), fps.channels); };
  if (fps.start && length > 0) {
    const int64_t start = fps.start[cloud];
    device_assert(start >= 0 && start < length, "farthest_point_sample: start is outside its cloud");
    if (start >= 0 && usable(start)) return start;
  }
  for (uint32_t first = 0; first < length; first += kWarpSize) {
    const unsigned lanes = __ballot_sync(kFullWarp, usable(first + lane_id()));
    if (lanes) return first + first_lane(lanes);
  }
  return kNoIndex;
}

// The state of point `index` once `sample`, at `sq_dist` from it, is chosen.
template <class T>
__device__ __forceinline__ T lowered(T state, uint32_t index, uint32_t sample, T sq_dist) {
  return index == sample ? T{kSpent} : min(state, sq_dist);
}

// The farthest point ranks first.
template <class T>
__device__ __forceinline__ Ranked<T> rank_by_state(uint32_t index, T state) {
  return state < 0 ? Ranked<T>::none() : Ranked<T>{index, ~to_bits(state)};
}

}  // namespace toothops::gpu
