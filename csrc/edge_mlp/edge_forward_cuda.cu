#include "edge_mlp/edge_tile.cuh"
#include "edge_mlp/statistics.cuh"

namespace toothops {
namespace {

constexpr int kMaxSides = 2;
constexpr int kSlotsInFlight = 4;

// The running extreme of one row, channel and side.
template <class T>
struct Extreme {
  T value = 0;
  int slot = -1;

  __device__ __forceinline__ void offer(T z, int z_slot, T sign) {
    if (slot < 0 || sign * z > sign * value) {
      value = z;
      slot = z_slot;
    }
  }
};

// The first layer. A team owns a row and a thread a pack of its channels, whose extremes and sums stay in registers:
// nothing is written per edge. Bound by gathering k rows of `source` from L2.
template <class T>
__global__ void __launch_bounds__(kTileThreads)
    reduce_gathered(EdgeForward<T> op, Bands<T> bands, PivotedSums<T>* band_sums) {
  constexpr int kSize = kPackSize<T>;
  const Edges<T>& in = op.input;
  const int column = bands.first_channel() + patch_column<T>();
  Pack<T> signs[kMaxSides];
  load_packs(signs, op.signs, in.channels, {op.sides > 0 ? 0 : -1, op.sides > 1 ? 1 : -1}, column);
  PivotedSums<T> sums[kSize];

  for (int64_t row = bands.first_row() + tile_team(); row < bands.end_row(); row += kTileTeams) {
    const int64_t first_point = row / in.rows * in.point_count;
    const Pack<T> center = load_pack(in.center, in.channels, row, column);
    Extreme<T> extremes[kMaxSides][kSize];
    for (int64_t first = 0; first < in.k; first += kSlotsInFlight) {
      int64_t sources[kSlotsInFlight];
#pragma unroll
      for (int i = 0; i < kSlotsInFlight; ++i)
        sources[i] = first + i < in.k ? in.index[row * in.k + first + i] : kPadding;
#pragma unroll
      for (int i = 0; i < kSlotsInFlight; ++i) {
        if (checked_point(sources[i], in.point_count) != kPadding) sources[i] += first_point;
      }
      Pack<T> gathered[kSlotsInFlight];
      load_packs(gathered, in.source, in.channels, sources, column);
#pragma unroll
      for (int i = 0; i < kSlotsInFlight; ++i) {
        if (sources[i] == kPadding) continue;
#pragma unroll
        for (int j = 0; j < kSize; ++j) {
          const T z = gathered[i][j] + center[j];
          if (band_sums) sums[j].add(z, 1);
          if (op.sides > 0) extremes[0][j].offer(z, first + i, signs[0][j]);
          if (op.sides > 1) extremes[1][j].offer(z, first + i, signs[1][j]);
        }
      }
    }
#pragma unroll
    for (int side = 0; side < kMaxSides; ++side) {
      if (side >= op.sides) break;
      Pack<T> values;
      Pack<int32_t, kSize> slots;
#pragma unroll
      for (int j = 0; j < kSize; ++j) {
        values[j] = extremes[side][j].value;
        slots[j] = extremes[side][j].slot;
      }
      store_pack(values, op.extremes, in.channels, row * op.sides + side, column);
      store_pack(slots, op.slots, in.channels, row * op.sides + side, column);
    }
  }
  if (band_sums) write_band_sums(sums, bands, in.channels, band_sums);
}

// Folds a tile of z into its rows' extremes.
template <class T>
__device__ __forceinline__ void update_extremes(const EdgeForward<T>& op, const Tile<T>& z, const bool* is_edge,
                                                SlotRange tile, int first_channel) {
  for_rows_of_tile<T>(tile, op.input.k, [&](RowPart part, int column) {
    const int channel = first_channel + column;
    if (channel >= op.out_channels) return;
    for (int side = 0; side < op.sides; ++side) {
      const int64_t place = (part.row * op.sides + side) * op.out_channels + channel;
      const T sign = op.signs[side * op.out_channels + channel];
      Extreme<T> extreme;
      if (part.start < 0) extreme = {op.extremes[place], op.slots[place]};
#pragma unroll 4
      for (int edge = part.begin; edge < part.end; ++edge) {
        const T value = z.at(edge, column);
        if (is_edge[edge]) extreme.offer(value, edge - part.start, sign);
      }
      op.extremes[place] = extreme.value;
      op.slots[place] = extreme.slot;
    }
  });
}

template <class T>
struct ForwardTiles {
  Tile<T> edges;  // h during the product, then z
  Tile<T> weight;
  bool is_edge[kTileSide<T>];
};

// A later layer. A block owns a strip of the output over a band of rows. For each tile of edges it gathers, normalises
// and activates the input into shared memory, and multiplies in registers; the last layer's z goes no further than
// shared memory. Three blocks fit an SM of sm_86, so that one gathers while others multiply. Bound by the multiply-adds
// and the shared-memory loads that feed them.
template <class T>
__global__ void __launch_bounds__(kTileThreads, 3)
    multiply_edges(EdgeForward<T> op, Layer<T> layer, Bands<T> bands, PivotedSums<T>* band_sums) {
  ForwardTiles<T>& tiles = *dynamic_smem<ForwardTiles<T>>();
  const Edges<T>& in = layer.input;
  check_band_index(bands, in);
  const bool one_strip = in.channels <= kTileSide<T>;
  if (one_strip) tiles.weight.copy_from(layer.transposed_weight, 0, bands.first_channel());
  PivotedSums<T> sums[kPackSize<T>];

  for_tiles_of_band(bands, in.k, [&](SlotRange tile) {
    const PatchEdges<T> edges(in, tile);
    Patch<T> z = {};
    for (int first = 0; first < in.channels; first += kTileSide<T>) {
      layer.stage(tiles.edges, edges, first);
      if (!one_strip) tiles.weight.copy_from(layer.transposed_weight, first, bands.first_channel());
      __syncthreads();
      multiply(z, tiles.edges, tiles.weight, in.channels - first);
      __syncthreads();
    }
    if (band_sums) {
      for_patch<T>([&](int i, int j) {
        if (edges.has(i)) sums[j].add(z[i][j], 1);
      });
    }
    if (op.stored)
      store_per_slot(z, edges, tile, op.stored, op.out_channels, bands.first_channel() + patch_column<T>());
    if (op.sides == 0) return;
    tiles.edges.put(z);
#pragma unroll
    for (int i = 0; i < kPatchRows<T>; ++i) {
      if (tile_pack() == 0) tiles.is_edge[patch_row<T>() + i] = edges.has(i);
    }
    __syncthreads();
    update_extremes(op, tiles.edges, tiles.is_edge, tile, bands.first_channel());
    __syncthreads();
  });
  if (band_sums) write_band_sums(sums, bands, op.out_channels, band_sums);
}

}  // namespace

template <class T>
void EdgeForward<T>::cuda(const CudaContext& context) const {
  static_assert(sizeof(ForwardTiles<T>) >= kBandSumsBytes<T, kPackSize<T>>);
  const size_t shared = weight ? sizeof(ForwardTiles<T>) : kBandSumsBytes<T, kPackSize<T>>;
  const int resident = weight ? resident_blocks(multiply_edges<T>, kTileThreads, shared)
                              : resident_blocks(reduce_gathered<T>, kTileThreads, shared);
  const Bands<T> bands(input.batch * input.rows, weight ? rows_to_fill_a_tile<T>(input.k) : kTileTeams, out_channels,
                       resident);
  PivotedSums<T>* band_sums = moments ? context.scratch<PivotedSums<T>>(bands.count * out_channels) : nullptr;
  if (weight) {
    check_tile_limits(input);
    if (input.k == 0) {  // no tile visits the rows
      fill_bytes(extremes, 0, bands.rows * sides * out_channels, context);
      fill_bytes(slots, 0xff, bands.rows * sides * out_channels, context);
    }
    const Layer<T> layer{
        input, affine, activation,
        pad_matrix(weight, out_channels, input.channels, Orientation::transposed, kTileSide<T>, context)};
    launch(multiply_edges<T>, bands.blocks(), kTileThreads, shared, context, *this, layer, bands, band_sums);
  } else {
    launch(reduce_gathered<T>, bands.blocks(), kTileThreads, shared, context, *this, bands, band_sums);
  }
  if (moments) total_band_sums(band_sums, bands.count, out_channels, 3, moments, context);
}

TOOTHOPS_INSTANTIATE_CUDA(EdgeForward);

}  // namespace toothops
