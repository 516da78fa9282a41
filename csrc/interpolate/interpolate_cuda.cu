#include "common/pack.cuh"
#include "common/scatter.cuh"
#include "interpolate/interpolate.h"

namespace toothops {
namespace {

// Allows 64 registers. Left to itself, ptxas spills in double to fit more blocks.
constexpr int kBlocksPerSm = 4;

// The weights of one query. Every thread of a team works them out for itself: k is small, and the loads are broadcasts.
template <class T>
struct QueryWeights {
  const int64_t* index;
  const T* sq_dist;
  int64_t first_point;  // of the cloud
  int nearest_slot = -1;
  T nearest = 0, total = 0;

  __device__ QueryWeights(const InterpolationInput<T>& in, int64_t query)
      : index(in.index + query * in.k),
        sq_dist(in.sq_dist + query * in.k),
        first_point(query / in.query_count * in.point_count) {
    for (int slot = 0; slot < in.k; ++slot) {
      if (checked_point(index[slot], in.point_count) == kPadding) continue;
      if (nearest_slot < 0 || sq_dist[slot] < nearest) {
        nearest_slot = slot;
        nearest = sq_dist[slot];
      }
    }
    for (int slot = 0; slot < in.k; ++slot) total += counts(slot) ? weight(slot) : 0;
  }

  __device__ bool counts(int slot) const { return index[slot] != kPadding; }
  __device__ int64_t source(int slot) const { return counts(slot) ? first_point + index[slot] : kPadding; }
  __device__ T weight(int slot) const { return sq_dist[slot] == nearest ? 1 : sqrt(nearest / sq_dist[slot]); }
  __device__ T share(int slot) const { return counts(slot) ? weight(slot) / total : 0; }
};

// A team owns a query and a thread a pack of its channels, summed in registers. Bound by reading k rows from L2 for
// each row written.
template <class T>
__global__ void __launch_bounds__(kRowTeamThreads, kBlocksPerSm) interpolate(Interpolate<T> op) {
  const InterpolationInput<T>& in = op.input;
  for (int64_t query = first_team_row(); query < in.batch * in.query_count; query += team_row_step()) {
    const QueryWeights<T> weights(in, query);
    for (int64_t column = threadIdx.x * kPackSize<T>; column < in.channels; column += blockDim.x * kPackSize<T>) {
      Pack<T> sum{};
      for (int slot = 0; slot < in.k; ++slot) {
        const Pack<T> values = load_pack(in.values, in.channels, weights.source(slot), column);
        const T share = weights.share(slot);
#pragma unroll
        for (int j = 0; j < kPackSize<T>; ++j) sum[j] += share * values[j];
      }
      store_pack(sum, op.out, in.channels, query, column);
    }
  }
}

// A thread owns a query, and leaves each slot's share of the weight for the scatter.
template <class T>
__global__ void __launch_bounds__(kRowTeamThreads, kBlocksPerSm) find_shares(InterpolationInput<T> in, T* shares) {
  for (int64_t query = first_team_row(); query < in.batch * in.query_count; query += team_row_step()) {
    const QueryWeights<T> weights(in, query);
    for (int slot = 0; slot < in.k; ++slot) shares[query * in.k + slot] = weights.share(slot);
  }
}

template <class T>
struct WeightedGradient {
  const T *shares, *grad;
  int64_t k, channels;

  __device__ T operator()(int64_t slot, int64_t, int64_t channel) const {
    return __ldg(shares + slot) * __ldg(grad + slot / k * channels + channel);
  }
};

// A warp owns a query. With d_s = dot(grad, values_s - values_nearest), the dot product that the gradient needs is
// d_s - sum_t u_t d_t: no output is read, and nothing cancels when the nearest point has nearly all the weight.
template <class T>
__global__ void __launch_bounds__(kRowTeamThreads, kBlocksPerSm) find_distance_gradients(InterpolateBackward<T> op) {
  const InterpolationInput<T>& in = op.input;
  for (int64_t query = first_team_row(); query < in.batch * in.query_count; query += team_row_step()) {
    const QueryWeights<T> weights(in, query);
    const T* grad = op.grad + query * in.channels;
    T* out = op.grad_sq_dist + query * in.k;
    T mean = 0;
    for (int slot = 0; slot < in.k; ++slot) {
      if (!weights.counts(slot)) continue;
      const T* values = in.values + weights.source(slot) * in.channels;
      const T* nearest = in.values + weights.source(weights.nearest_slot) * in.channels;
      T dot = 0;
      for (int64_t c = threadIdx.x; c < in.channels; c += kWarpSize) dot += grad[c] * (values[c] - nearest[c]);
      dot = warp_sum(dot);
      mean += weights.share(slot) * dot;
      if (slot % kWarpSize == threadIdx.x) out[slot] = dot;
    }
    for (int slot = threadIdx.x; slot < in.k; slot += kWarpSize) {
      const bool moves = weights.counts(slot) && weights.nearest != 0;
      out[slot] = moves ? weights.share(slot) * (mean - out[slot]) / (2 * weights.sq_dist[slot]) : 0;
    }
  }
}

}  // namespace

template <class T>
void Interpolate<T>::cuda(const CudaContext& context) const {
  // Two packs a thread where the row is long enough, which halves the work on the weights.
  const int64_t team = divide_up(input.channels, 2 * kPackSize<T>);
  launch_row_teams(interpolate<T>, input.batch * input.query_count, team, context, *this);
}

template <class T>
void InterpolateBackward<T>::cuda(const CudaContext& context) const {
  const int64_t queries = input.batch * input.query_count;
  T* shares = context.scratch<T>(queries * input.k);
  launch_row_teams(find_shares<T>, queries, 1, context, input, shares);
  scatter({input.index, input.batch, input.query_count * input.k, input.point_count}, input.channels,
          WeightedGradient<T>{shares, grad, input.k, input.channels}, grad_values, context);
  if (grad_sq_dist) launch_row_teams(find_distance_gradients<T>, queries, kWarpSize, context, *this);
}

TOOTHOPS_INSTANTIATE_CUDA(Interpolate);
TOOTHOPS_INSTANTIATE_CUDA(InterpolateBackward);

}  // namespace toothops
