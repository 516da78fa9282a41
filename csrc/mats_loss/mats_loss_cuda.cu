#include "mats_loss/point_tile.cuh"

namespace toothops {
namespace {

// A block owns a stretch of a cloud and adds its tiles, in order, to the stretch's share of the sums. Logits and
// features are read once, and nothing is written per point. Bound by the exponentials when the features are narrow, and
// by the loads that feed the product when they are wide.
template <class T>
__global__ void __launch_bounds__(kPointTileThreads) sum_points(PointTiling<T> tiling, T* shares) {
  const MatsInput<T>& in = tiling.input;
  const int64_t columns = kClassShares + in.classes;
  PointTile<T> tile(tiling);
  T* terms = tile.log_p - kClassShares;
  for (int64_t stretch = blockIdx.x; stretch < in.batch * tiling.stretches; stretch += gridDim.x) {
    const int64_t cloud = stretch / tiling.stretches, begin = stretch % tiling.stretches * tiling.stretch_points;
    const int64_t end = min(begin + tiling.stretch_points, tiling.length(cloud));
    T* share = shares + stretch * columns;
    for (int64_t column = threadIdx.x; column < columns; column += kPointTileThreads) share[column] = 0;

    for (int64_t first = begin; first < end; first += kTilePoints) {
      const int count = min(end - first, int64_t{kTilePoints});
      tile.evaluate(tiling, cloud * in.point_count + first + team_point(), team_point() < count);
      const T entropy = tile.entropy(in), self_entropy = tile.self_entropy(in);
      const T pseudo_label = tile.at_label([&](int y) { return -tile.phi(in, y) * tile.log_p[y]; });
      for (int k = team_lane(); k < in.classes; k += kPointLanes) tile.log_p[k] = exp(tile.log_p[k]);
      if (team_lane() == 0) {
        terms[kEntropy] = entropy;
        terms[kSelfEntropy] = self_entropy;
        terms[kPseudoLabel] = pseudo_label;
      }
      __syncthreads();
      for (int64_t column = threadIdx.x; column < columns; column += kPointTileThreads) {
        T sum = 0;
        for (int point = 0; point < count; ++point) sum += tile.columns[point * row_length(columns) + column];
        share[column] += sum;
      }
      __syncthreads();
    }
  }
}

// With g the gradient of the cloud's sums, H the point's entropy, and y its pseudo-label:
//   d logit_k = p_k (g_k - sum_j p_j g_j - g_entropy (log p_k + H)) + g_pseudo phi_y (p_k - [k = y])
template <class T>
__device__ __forceinline__ void write_logit_gradient(const MatsInput<T>& in, const PointTile<T>& tile, const T* g,
                                                     T* out, bool exists, bool counted) {
  const T entropy = tile.entropy(in);
  const T mean = team_sum(in.classes, [&](int k) { return exp(tile.log_p[k]) * g[kClassShares + k]; });
  const T pull = tile.at_label(
      [&](int y) { return tile.log_p[y] <= T(kLeastShiftedLogit) ? T(0) : g[kPseudoLabel] * tile.phi(in, y); });
  for (int k = team_lane(); k < in.classes && exists; k += kPointLanes) {
    const T p = exp(tile.log_p[k]);
    const T gradient =
        p * (g[kClassShares + k] - mean - g[kEntropy] * (tile.log_p[k] + entropy)) + pull * (p - T(k == tile.label));
    out[k] = counted ? gradient : 0;
  }
}

// With a_k the gradient of cos_k, that of the direction v is sum_k (a_k / |v|) prototype_k - v sum_k a_k cos_k / |v|^2.
// Replaces the cosines by a_k / |v|, and returns the factor of v.
template <class T>
__device__ __forceinline__ T differentiate_cosines(const MatsInput<T>& in, PointTile<T>& tile, T g_self_entropy) {
  const bool softmax = in.similarity == Similarity::softmax;
  const T offset = softmax ? tile.self_entropy(in) : T(1);
  const T inverse_norm = 1 / at_least(tile.norm, T(kLeastNorm));
  const T along = team_sum(in.classes, [&](int k) {
    const T cosine = tile.cosine[k], phi = tile.phi(in, k);
    const T phi_by_cosine = softmax ? phi : cosine < T(kLeastSimilarity) ? T(0) : T(1);
    tile.cosine[k] = -g_self_entropy * (log(phi) + offset) * phi_by_cosine * inverse_norm;
    return tile.cosine[k] * cosine;
  });
  return tile.norm < T(kLeastNorm) ? 0 : along * inverse_norm;
}

// A block owns a stretch of a cloud, and repeats the forward pass on each tile instead of reading anything saved.
// Bound like the forward kernel, with a second product.
template <class T>
__global__ void __launch_bounds__(kPointTileThreads)
    differentiate_points(PointTiling<T> tiling, MatsSumsBackward<T> op, PaddedMatrix<T> prototypes) {
  __shared__ T direction_factors[kTilePoints];
  const MatsInput<T>& in = tiling.input;
  PointTile<T> tile(tiling);
  for (int64_t stretch = blockIdx.x; stretch < in.batch * tiling.stretches; stretch += gridDim.x) {
    const int64_t cloud = stretch / tiling.stretches, begin = stretch % tiling.stretches * tiling.stretch_points;
    const int64_t end = min(begin + tiling.stretch_points, in.point_count), length = tiling.length(cloud);
    const T* g = op.grad_sums + cloud * (kClassShares + in.classes);

    for (int64_t first = begin; first < end; first += kTilePoints) {
      const int64_t point = cloud * in.point_count + first + team_point();
      const bool exists = first + team_point() < end, counted = first + team_point() < length;
      tile.evaluate(tiling, point, counted);
      write_logit_gradient(in, tile, g, op.grad_logits + point * in.classes, exists, counted);
      const T factor = differentiate_cosines(in, tile, g[kSelfEntropy]);
      if (team_lane() == 0) direction_factors[team_point()] = factor;
      __syncthreads();
      // A cosine ignores the length of v, so dot(dv, v) = 0, and the softmax's backward pass is just v dv.
      multiply_rows(tile.cosines, in.classes, prototypes, in.width, [&](int row, int d, T dot) {
        T& v = tile.directions[row * row_length(in.width) + d];
        const T dv = dot - direction_factors[row] * v;
        v = in.similarity == Similarity::softmax_features ? v * dv : dv;
      });
      __syncthreads();
      for (int d = team_lane(); d < in.width && exists; d += kPointLanes) {
        const T grad = counted ? tile.direction[d] : 0;
        if (op.grad_features) {
          op.grad_features[point * in.width + d] = grad;
        } else {
          op.grad_logits[point * in.width + d] += grad;
        }
      }
    }
  }
}

}  // namespace

template <class T>
void MatsSums<T>::cuda(const CudaContext& context) const {
  const PointTiling<T> tiling(input, sum_points<T>, context);
  const int64_t columns = kClassShares + input.classes;
  T* shares = context.scratch<T>(input.batch * tiling.stretches * columns);
  launch(sum_points<T>, tiling.blocks, kPointTileThreads, tiling.shared_bytes, context, tiling, shares);
  sum_shares(shares, input.batch, tiling.stretches, columns, sums, context);
}

template <class T>
void MatsSumsBackward<T>::cuda(const CudaContext& context) const {
  const PointTiling<T> tiling(input, differentiate_points<T>, context);
  launch(differentiate_points<T>, tiling.blocks, kPointTileThreads, tiling.shared_bytes, context, tiling, *this,
         pad_matrix(input.prototypes, input.classes, input.width, Orientation::same, kPackSize<T>, context));
}

TOOTHOPS_INSTANTIATE_CUDA(MatsSums);
TOOTHOPS_INSTANTIATE_CUDA(MatsSumsBackward);

}  // namespace toothops
