// How a block of the edge kernels divides its work, and the product of two tiles in shared memory.
//
// A tile is square and 16 packs wide: 64 x 64 floats or 32 x 32 doubles. The 128 threads form 8 teams of 16. A thread
// holds a patch of the tile in registers, one pack wide and two packs' worth of rows high (8 x 4 floats), and has the
// same patch when it loads, multiplies and stores. A team reads one whole row or one broadcast address at a time, so
// global accesses coalesce and shared memory needs no padding against bank conflicts.
#pragma once

#include "common/launch.cuh"
#include "common/matrix.cuh"
#include "common/pack.cuh"

namespace toothops {

constexpr int kTilePacks = 16;
constexpr int kTileTeams = 8;
constexpr int kTileThreads = kTilePacks * kTileTeams;
template <class T>
constexpr int kTileSide = kTilePacks * kPackSize<T>;
template <class T>
constexpr int kPatchRows = kTileSide<T> / kTileTeams;

template <class T>
using Patch = Pack<T>[kPatchRows<T>];

__device__ __forceinline__ int tile_team() { return threadIdx.x / kTilePacks; }
__device__ __forceinline__ int tile_pack() { return threadIdx.x % kTilePacks; }

template <class T>
__device__ __forceinline__ int patch_row() {
  return tile_team() * kPatchRows<T>;
}

template <class T>
__device__ __forceinline__ int patch_column() {
  return tile_pack() * kPackSize<T>;
}

// Calls visit(i, j) for each element of a patch, unrolled so that patches stay in registers.
template <class T, class Visit>
__device__ __forceinline__ void for_patch(const Visit& visit) {
#pragma unroll
  for (int i = 0; i < kPatchRows<T>; ++i) {
#pragma unroll
    for (int j = 0; j < kPackSize<T>; ++j) visit(i, j);
  }
}

template <class T>
struct Tile {
  Pack<T> packs[kTileSide<T>][kTilePacks];

  __device__ T at(int row, int column) const { return packs[row][column / kPackSize<T>][column % kPackSize<T>]; }

  __device__ __forceinline__ void put(const Patch<T>& patch) {
#pragma unroll
    for (int i = 0; i < kPatchRows<T>; ++i) packs[patch_row<T>() + i][tile_pack()] = patch[i];
  }

  __device__ __forceinline__ void copy_from(const PaddedMatrix<T>& matrix, int first_row, int first_column) {
    const T* corner = matrix.values + (first_row + patch_row<T>()) * matrix.stride + first_column + patch_column<T>();
    Patch<T> patch;
#pragma unroll
    for (int i = 0; i < kPatchRows<T>; ++i)
      patch[i] = *reinterpret_cast<const Pack<T>*>(corner + row_offset(i, matrix.stride));
    put(patch);
  }
};

// sums += a b over the first `depth` columns of a, rounded up to a pack. Three loads feed 32 float multiply-adds.
template <class T>
__device__ __forceinline__ void multiply(Patch<T>& sums, const Tile<T>& a, const Tile<T>& b, int64_t depth) {
  const int steps = depth < kTileSide<T> ? divide_up(depth, kPackSize<T>) : kTilePacks;
#pragma unroll 2
  for (int step = 0; step < steps; ++step) {
    Patch<T> left;
#pragma unroll
    for (int i = 0; i < kPatchRows<T>; ++i) left[i] = a.packs[patch_row<T>() + i][step];
#pragma unroll
    for (int d = 0; d < kPackSize<T>; ++d) {
      const Pack<T> right = b.packs[step * kPackSize<T> + d][tile_pack()];
      for_patch<T>([&](int i, int j) { sums[i][j] += left[i][d] * right[j]; });
    }
  }
}

// sums += transpose(a) b over the first `depth` rows of both.
template <class T>
__device__ __forceinline__ void multiply_transposed(Patch<T>& sums, const Tile<T>& a, const Tile<T>& b, int depth) {
#pragma unroll 8
  for (int d = 0; d < depth; ++d) {
    const Pack<T> left[2] = {a.packs[d][2 * tile_team()], a.packs[d][2 * tile_team() + 1]};
    const Pack<T> right = b.packs[d][tile_pack()];
    for_patch<T>([&](int i, int j) { sums[i][j] += left[i / kPackSize<T>][i % kPackSize<T>] * right[j]; });
  }
}

// A block owns one strip of channels, a tile wide, over one band of whole rows, and stays until the band is done.
// Adjacent blocks share a band, so that what one gathers the next finds in L2.
template <class T>
struct Bands {
  int64_t rows, rows_per_band;
  int count, strips;

  // As many bands as run at once, but none with fewer than `least_rows` rows.
  Bands(int64_t total_rows, int64_t least_rows, int64_t channels, int resident)
      : rows(total_rows), strips(divide_up(channels, kTileSide<T>)) {
    const int wanted = std::max(setting("edge_blocks", resident) / strips, 1);
    rows_per_band = std::max(divide_up(rows, wanted), least_rows);
    count = divide_up(rows, rows_per_band);
  }

  unsigned blocks() const { return count * strips; }
  __device__ int band() const { return blockIdx.x / strips; }
  __device__ int first_channel() const { return blockIdx.x % strips * kTileSide<T>; }
  __device__ int64_t first_row() const { return band() * rows_per_band; }
  __device__ int64_t end_row() const { return min(rows, first_row() + rows_per_band); }
};

}  // namespace toothops
