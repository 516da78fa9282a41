// The per-channel sums that batch norm needs, forward and backward, without double arithmetic per edge (a GeForce card
// has 1/64 of its float rate) and without cancellation: a thread sums distances from the first z that it sees. Threads,
// then bands, are combined in a fixed order.
#pragma once

#include "edge_mlp/tile.cuh"

namespace toothops {

// The sums of w, w d and w d^2, where d = z - pivot.
template <class T>
struct PivotedSums {
  T pivot = NAN;  // until there is a z
  T weight = 0, linear = 0, square = 0;

  __device__ __forceinline__ T pivot_or(T otherwise) const { return isnan(pivot) ? otherwise : pivot; }

  __device__ __forceinline__ void add(T z, T w) {
    pivot = pivot_or(z);
    const T distance = z - pivot;
    weight += w;
    linear += w * distance;
    square += w * distance * distance;
  }

  __device__ __forceinline__ void add(const PivotedSums& other) {
    pivot = pivot_or(other.pivot);
    const T shift = isnan(other.pivot) ? 0 : other.pivot - pivot;
    const T moved = other.linear + other.weight * shift;
    weight += other.weight;
    linear += moved;
    square += other.square + (moved + other.linear) * shift;
  }
};

// Combines the block's threads into band_sums, (bands, channels). Thread t holds the Count channels of the strip that
// start at t * Count modulo the strip's width. Every thread must call it; it overwrites dynamic shared memory.
template <class T, int Count>
__device__ __forceinline__ void write_band_sums(const PivotedSums<T> (&own)[Count], const Bands<T>& bands,
                                                int64_t channels, PivotedSums<T>* band_sums) {
  PivotedSums<T>* all = dynamic_smem<PivotedSums<T>>();
  __syncthreads();
#pragma unroll
  for (int j = 0; j < Count; ++j) all[threadIdx.x * Count + j] = own[j];
  __syncthreads();
  const int channel = bands.first_channel() + threadIdx.x;
  if (threadIdx.x >= kTileSide<T> || channel >= channels) return;
  PivotedSums<T> sums;
  for (int i = threadIdx.x; i < kTileThreads * Count; i += kTileSide<T>) sums.add(all[i]);
  band_sums[bands.band() * channels + channel] = sums;
}

template <class T, int Count>
constexpr size_t kBandSumsBytes = kTileThreads * Count * sizeof(PivotedSums<T>);

// totals, (powers, channels), = the sums of w, w z and, if `powers` is 3, w z^2 over all the bands.
template <class T>
void total_band_sums(const PivotedSums<T>* band_sums, int bands, int64_t channels, int powers, double* totals,
                     const CudaContext& context);

}  // namespace toothops
