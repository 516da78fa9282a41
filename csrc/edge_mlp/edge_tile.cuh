// Tiles whose rows are edges. A band's slots are cut into tiles with no regard for where a row ends, so that no k
// leaves a tile part empty; a row that spans tiles carries its result over in global memory.
#pragma once

#include "common/row_teams.cuh"
#include "edge_mlp/activation.cuh"
#include "edge_mlp/tile.cuh"

namespace toothops {

// Slots `first` to `first + count`, numbered through the whole batch.
struct SlotRange {
  int64_t first;
  int count;
  unsigned row, offset;  // `first` is slot `offset` of `row`: kept so that no 64-bit division is needed
};

template <class T>
int64_t rows_to_fill_a_tile(int64_t k) {
  return divide_up(kTileSide<T>, std::max<int64_t>(k, 1));
}

// The tile kernels number rows and points in 32 bits to save registers. Slots and offsets have 64.
template <class T>
void check_tile_limits(const Edges<T>& in) {
  if (in.batch * std::max(in.rows, in.center ? in.point_count : 0) > INT32_MAX) {
    throw std::runtime_error("edge_mlp: on a GPU, a batch must have fewer than 2^31 points in all");
  }
}

// Checked once, by the whole block, before the tiles: inside their loop an assertion's call would cost 35 registers.
template <class T>
__device__ __forceinline__ void check_band_index(const Bands<T>& bands, const Edges<T>& in) {
  bool valid = true;
#pragma unroll 8
  for (int64_t slot = bands.first_row() * in.k + threadIdx.x; slot < bands.end_row() * in.k; slot += kTileThreads) {
    valid &= in_range(in.index[slot], in.point_count);
  }
  assert_index(__syncthreads_and(valid));
}

// Calls visit(tile's slots) for each tile of the block's band.
template <class T, class Visit>
__device__ __forceinline__ void for_tiles_of_band(const Bands<T>& bands, unsigned k, const Visit& visit) {
  const int64_t end = bands.end_row() * k;
  SlotRange tile{bands.first_row() * k, 0, static_cast<unsigned>(bands.first_row()), 0};
  for (; tile.first < end; tile.first += kTileSide<T>) {
    tile.count = min(end - tile.first, int64_t{kTileSide<T>});
    visit(tile);
    tile.row += (tile.offset + kTileSide<T>) / k;
    tile.offset = (tile.offset + kTileSide<T>) % k;
  }
}

// The part of a row that lies in a tile.
struct RowPart {
  int64_t row;
  int start;       // where in the tile the row's slot 0 is; negative if in an earlier one
  int begin, end;  // in the tile
};

// Calls visit(part, column) for the rows that meet the tile.
// Here a thread owns one column of the tile, and the threads of a column take rows in turn.
template <class T, class Visit>
__device__ __forceinline__ void for_rows_of_tile(SlotRange tile, int64_t k, const Visit& visit) {
  for (unsigned i = threadIdx.x / kTileSide<T>; i * k - tile.offset < tile.count; i += kTileThreads / kTileSide<T>) {
    const int start = i * k - tile.offset, end = min(start + k, int64_t{tile.count});
    visit(RowPart{tile.row + i, start, max(start, 0), end}, threadIdx.x % kTileSide<T>);
  }
}

template <class T>
struct AffinePack {
  Pack<T> scale, shift;

  __device__ AffinePack(const T* affine, int64_t channels, int column)
      : scale(load_pack(affine, channels, 0, column)), shift(load_pack(affine, channels, 1, column)) {}

  __device__ T operator()(T z, int j) const { return scale[j] * z + shift[j]; }
};

// The edges of a thread's patch. Padding, and what lies past the tile's end, has -1 for its source and row.
template <class T>
struct PatchEdges {
  int64_t first_slot;
  int sources[kPatchRows<T>];  // rows of Edges::source; if that is stored, counted from first_slot
  int rows[kPatchRows<T>];

  __device__ __forceinline__ PatchEdges(const Edges<T>& in, SlotRange tile) : first_slot(tile.first + patch_row<T>()) {
#pragma unroll
    for (int i = 0; i < kPatchRows<T>; ++i) {
      sources[i] = patch_row<T>() + i < tile.count ? in.index[first_slot + i] : kPadding;
    }
    const unsigned k = in.k, cloud_rows = in.rows, offset = tile.offset + patch_row<T>();
    unsigned row = tile.row + offset / k, cloud = row / cloud_rows, slots_left = k - offset % k;
#pragma unroll
    for (int i = 0; i < kPatchRows<T>; ++i) {
      const int point = sources[i];
      rows[i] = point == kPadding ? -1 : static_cast<int>(row);
      sources[i] = point == kPadding ? -1 : static_cast<int>(in.center ? cloud * in.point_count + point : i);
      if (--slots_left == 0) {
        slots_left = k;
        if (++row == (cloud + 1) * cloud_rows) ++cloud;
      }
    }
  }

  __device__ __forceinline__ bool has(int i) const { return rows[i] != kPadding; }

  // The input's z in the strip that starts at `first_channel`.
  __device__ __forceinline__ void load(Patch<T>& z, const Edges<T>& in, int first_channel) const {
    load_packs(z, in.center ? in.source : in.source + first_slot * in.channels, in.channels, sources,
               first_channel + patch_column<T>());
    if (!in.center) return;
    Patch<T> center;
    load_packs(center, in.center, in.channels, rows, first_channel + patch_column<T>());
    for_patch<T>([&](int i, int j) { z[i][j] += center[i][j]; });
  }

  // From a matrix with one row per slot.
  __device__ __forceinline__ void load_per_slot(Patch<T>& patch, const T* matrix, int64_t width, int column) const {
    int slots[kPatchRows<T>];
#pragma unroll
    for (int i = 0; i < kPatchRows<T>; ++i) slots[i] = has(i) ? i : -1;
    load_packs(patch, matrix + first_slot * width, width, slots, column);
  }
};

// To a matrix with one row per slot, with zeros at padding.
template <class T>
__device__ __forceinline__ void store_per_slot(const Patch<T>& patch, const PatchEdges<T>& edges, SlotRange tile,
                                               T* matrix, int64_t width, int column) {
#pragma unroll
  for (int i = 0; i < kPatchRows<T>; ++i) {
    if (patch_row<T>() + i >= tile.count) break;
    Pack<T> pack = patch[i];
    if (!edges.has(i)) pack = {};
    store_pack(pack, matrix + edges.first_slot * width, width, i, column);
  }
}

// What turns the stored or gathered input into the next layer's z.
template <class T>
struct Layer {
  Edges<T> input;
  const T* affine;
  Activation activation;
  PaddedMatrix<T> transposed_weight;

  // Fills the thread's patch of `tile` with one strip of h = activation(scale * z + shift); zeros where there is none.
  __device__ __forceinline__ void stage(Tile<T>& tile, const PatchEdges<T>& edges, int first_channel) const {
    const AffinePack<T> norm(affine, input.channels, first_channel + patch_column<T>());
    Patch<T> h;
    edges.load(h, input, first_channel);
    with_activation<T>(activation, [&](auto activate) {
      for_patch<T>([&](int i, int j) { h[i][j] = activate(norm(h[i][j], j)).value; });
    });
    for_patch<T>([&](int i, int j) { h[i][j] = edges.has(i) ? h[i][j] : 0; });
    tile.put(h);
  }
};

}  // namespace toothops
