#include "edge_mlp/edge_tile.cuh"
#include "edge_mlp/statistics.cuh"
#include "gather/gather.h"

namespace toothops {
namespace {

template <class T>
struct BackwardTiles {
  Tile<T> input;  // h during the products, then the input's gradient
  Tile<T> dz;
  Tile<T> weight;
  int sources[kTileSide<T>];
};

template <class T>
struct Backward {
  EdgeLinearBackward<T> op;
  Layer<T> layer;
  PaddedMatrix<T> weight;
  Bands<T> bands;
  T* weight_shares;   // (bands, out_channels, input.channels), zeroed
  T* slot_gradients;  // (slots, input.channels); null if they go straight to their points
  PivotedSums<T>* band_sums;

  // Only the correction needs the last layer's z, which was never stored.
  __host__ __device__ bool recomputes() const { return op.grad.correction && !op.stored; }

  // One strip of z. The block's own strip of h comes last, and stays in tiles.input.
  __device__ __forceinline__ void recompute(Patch<T>& z, BackwardTiles<T>& tiles, const PatchEdges<T>& edges,
                                            int first_out, bool& staged) const {
    int first = bands.first_channel();
    do {
      first = first + kTileSide<T> < op.input.channels ? first + kTileSide<T> : 0;
      if (!staged || bands.strips > 1) layer.stage(tiles.input, edges, first);
      tiles.weight.copy_from(layer.transposed_weight, first, first_out);
      __syncthreads();
      multiply(z, tiles.input, tiles.weight, op.input.channels - first);
      __syncthreads();
    } while (first != bands.first_channel());
    staged = true;
  }

  // Turns a patch of z into dz, with zeros where there is no edge.
  __device__ __forceinline__ void differentiate(Patch<T>& z, const PatchEdges<T>& edges, int column) const {
    if (op.grad.correction) {
      const Pack<T> offset = load_pack(op.grad.correction, op.out_channels, 0, column);
      const Pack<T> slope = load_pack(op.grad.correction, op.out_channels, 1, column);
      for_patch<T>([&](int i, int j) { z[i][j] = edges.has(i) ? offset[j] + slope[j] * z[i][j] : 0; });
    }
    Patch<T> direct;
    if (op.grad.winners) {
      Pack<int32_t, kPackSize<T>> winners[kPatchRows<T>];
      load_packs(direct, op.grad.direct, op.out_channels, edges.rows, column);
      load_packs(winners, op.grad.winners, op.out_channels, edges.rows, column);
      for_patch<T>([&](int i, int j) {
        if (winners[i][j] != static_cast<int32_t>(edges.first_slot + i - edges.rows[i] * op.input.k)) direct[i][j] = 0;
      });
    } else {
      edges.load_per_slot(direct, op.grad.direct, op.out_channels, column);
    }
    for_patch<T>([&](int i, int j) { z[i][j] += direct[i][j]; });
  }

  // Adds dz^T h to the band's share of the weight gradient. Each element there belongs to one thread.
  __device__ __forceinline__ void add_weight_gradient(const BackwardTiles<T>& tiles, int count, int first_out) const {
    Patch<T> product = {};
    multiply_transposed(product, tiles.dz, tiles.input, count);
    const int column = bands.first_channel() + patch_column<T>();
    T* band_share = weight_shares + bands.band() * op.out_channels * op.input.channels;
    int rows[kPatchRows<T>];
#pragma unroll
    for (int i = 0; i < kPatchRows<T>; ++i) {
      const int out = first_out + patch_row<T>() + i;
      rows[i] = out < op.out_channels ? out : -1;
    }
    Patch<T> share;
    load_packs(share, band_share, op.input.channels, rows, column);
    for_patch<T>([&](int i, int j) { share[i][j] += product[i][j]; });
#pragma unroll
    for (int i = 0; i < kPatchRows<T>; ++i) {
      if (rows[i] >= 0) store_pack(share[i], band_share, op.input.channels, rows[i], column);
    }
  }

  // Sums a gathered input's gradient per row and, unless it is stored per slot, per point. It passes through shared
  // memory so that a warp's atomics fall on consecutive addresses.
  __device__ __forceinline__ void distribute(const Patch<T>& gradient, BackwardTiles<T>& tiles,
                                             const PatchEdges<T>& edges, SlotRange tile) const {
    tiles.input.put(gradient);
#pragma unroll
    for (int i = 0; i < kPatchRows<T>; ++i) {
      if (tile_pack() == 0) tiles.sources[patch_row<T>() + i] = edges.sources[i];
    }
    __syncthreads();
    for_rows_of_tile<T>(tile, op.input.k, [&](RowPart part, int column) {
      const int channel = bands.first_channel() + column;
      if (channel >= op.input.channels) return;
      T* row_sum = op.grad_center + part.row * op.input.channels + channel;
      const T earlier = part.start < 0 ? *row_sum : 0;
      T sum = 0;
#pragma unroll 4
      for (int edge = part.begin; edge < part.end; ++edge) {
        const int64_t source = tiles.sources[edge];
        const T value = tiles.input.at(edge, column);
        if (source == kPadding) continue;
        sum += value;
        if (!slot_gradients) atomicAdd(op.grad_source + source * op.input.channels + channel, value);
      }
      *row_sum = earlier + sum;
    });
    __syncthreads();
  }
};

// A block owns a strip of the input's channels over a band of rows. For each tile of edges and strip of the output it
// forms dz in shared memory and uses it twice: dz^T h for the weight, dz W for the input, the latter summed in
// registers. Two blocks fit an SM of sm_86. Bound by the multiply-adds and the shared-memory loads that feed them.
template <class T>
__global__ void __launch_bounds__(kTileThreads, 2) multiply_edges_backward(Backward<T> pass) {
  BackwardTiles<T>& tiles = *dynamic_smem<BackwardTiles<T>>();
  const EdgeLinearBackward<T>& op = pass.op;
  check_band_index(pass.bands, op.input);
  const int first_channel = pass.bands.first_channel(), column = first_channel + patch_column<T>();
  PivotedSums<T> sums[kPackSize<T>];

  for_tiles_of_band(pass.bands, op.input.k, [&](SlotRange tile) {
    const PatchEdges<T> edges(op.input, tile);
    bool staged = !pass.recomputes();
    if (staged) pass.layer.stage(tiles.input, edges, first_channel);
    Patch<T> gradient = {};
    for (int first_out = 0; first_out < op.out_channels; first_out += kTileSide<T>) {
      Patch<T> z = {};
      if (pass.recomputes()) {
        pass.recompute(z, tiles, edges, first_out, staged);
      } else if (op.grad.correction) {
        edges.load_per_slot(z, op.stored, op.out_channels, first_out + patch_column<T>());
      }
      pass.differentiate(z, edges, first_out + patch_column<T>());
      tiles.dz.put(z);
      tiles.weight.copy_from(pass.weight, first_out, first_channel);
      __syncthreads();
      multiply(gradient, tiles.dz, tiles.weight, op.out_channels - first_out);
      pass.add_weight_gradient(tiles, tile.count, first_out);
      __syncthreads();
    }

    const AffinePack<T> norm(op.affine, op.input.channels, column);
    Patch<T> z;
    edges.load(z, op.input, first_channel);
    with_activation<T>(op.activation, [&](auto activate) {
      for_patch<T>([&](int i, int j) { gradient[i][j] *= activate(norm(z[i][j], j)).derivative; });
    });
    for_patch<T>([&](int i, int j) {
      if (edges.has(i)) sums[j].add(z[i][j], gradient[i][j]);
      gradient[i][j] *= norm.scale[j];
    });
    if (pass.slot_gradients) store_per_slot(gradient, edges, tile, pass.slot_gradients, op.input.channels, column);
    if (op.input.center) pass.distribute(gradient, tiles, edges, tile);
  });
  write_band_sums(sums, pass.bands, op.input.channels, pass.band_sums);
}

}  // namespace

template <class T>
void EdgeLinearBackward<T>::cuda(const CudaContext& context) const {
  check_tile_limits(input);
  constexpr size_t shared = sizeof(BackwardTiles<T>);
  const int64_t rows = input.batch * input.rows, weights = out_channels * input.channels;
  const Bands<T> bands(rows, rows_to_fill_a_tile<T>(input.k), input.channels,
                       resident_blocks(multiply_edges_backward<T>, kTileThreads, shared));
  const auto padded = [&](Orientation orientation) {
    return pad_matrix(weight, out_channels, input.channels, orientation, kTileSide<T>, context);
  };
  Backward<T> pass{*this,
                   {input, affine, activation, {}},
                   padded(Orientation::same),
                   bands,
                   context.scratch<T>(bands.count * weights),
                   nullptr,
                   context.scratch<PivotedSums<T>>(bands.count * input.channels)};
  if (pass.recomputes()) pass.layer.transposed_weight = padded(Orientation::transposed);
  fill_bytes(pass.weight_shares, 0, bands.count * weights, context);

  const bool scatters_afterwards = input.center && context.deterministic;
  if (!input.center) {
    pass.slot_gradients = grad_source;
  } else if (scatters_afterwards) {
    pass.slot_gradients = context.scratch<T>(rows * input.k * input.channels);
  } else {
    fill_bytes(grad_source, 0, input.batch * input.point_count * input.channels, context);
  }
  if (input.center && input.k == 0) fill_bytes(grad_center, 0, rows * input.channels, context);  // no tile visits them

  launch(multiply_edges_backward<T>, bands.blocks(), kTileThreads, shared, context, pass);
  sum_shares(pass.weight_shares, 1, bands.count, weights, grad_weight, context);
  total_band_sums(pass.band_sums, bands.count, input.channels, 2, sums, context);
  if (scatters_afterwards) {
    ScatterRows<T>{pass.slot_gradients,  input.index,    input.batch, input.point_count,
                   input.rows * input.k, input.channels, grad_source}
        .cuda(context);
  }
}

TOOTHOPS_INSTANTIATE_CUDA(EdgeLinearBackward);

}  // namespace toothops
