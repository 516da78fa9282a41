// Each thread takes a run of rows, and adds each edge's dz to its point and its row. Bound by visiting the points'
// rows.
#include "common/cloud_sums.h"
#include "edge_mlp/edge_tiles.h"

namespace toothops {
namespace {

template <class T>
void gather_backward(const EdgeGatherBackward<T>& op, const EdgeTile<T>& tile, T* per_point) {
  using V = Vec<T>;
  const int64_t channels = op.input.channels;
  const EdgeGradient<T> grad = op.grad;
  prefetch_gradients(tile, grad, channels, op.grad_center);
  for (const auto& run : tile) {
    const int begin = run.begin, end = run.end;
    // Whole cache lines at a time: each visit to a point's row costs more than the arithmetic on it.
    const auto add_edges = [&](int64_t first, auto width, int64_t left) __attribute__((always_inline)) {
      constexpr int kWidth = width;
      V direct[kWidth], slope[kWidth], base[kWidth], sum[kWidth];
      Ints<T> winner[kWidth];
      TOOTHOPS_UNROLL for (int i = 0; i < kWidth; ++i) {
        const int64_t c = first + i * kLanes<T>, at = run.row * channels + c;
        direct[i] = grad.direct ? load(grad.direct + at, left) : V{};
        winner[i] = grad.direct ? load_ints<T>(grad.winners + at, left) : Ints<T>{};
        slope[i] = grad.correction ? load(grad.correction + channels + c, left) : V{};
        base[i] =
            grad.correction ? multiply_add(slope[i], load(run.center + c, left), load(grad.correction + c, left)) : V{};
        sum[i] = run.opens_row ? V{} : load(op.grad_center + at, left);
      }
      for (int e = begin; e < end; ++e) {
        const T* from = tile.source[e] + first;
        T* to = per_point + tile.point[e] * channels + first;
        const Ints<T> slot = splat<Int<T>>(tile.slot[e]);
        TOOTHOPS_UNROLL for (int i = 0; i < kWidth; ++i) {
          V dz = winner[i] == slot ? direct[i] : V{};
          if (grad.correction) dz += multiply_add(slope[i], load(from + i * kLanes<T>, left), base[i]);
          sum[i] += dz;
          add_into(to + i * kLanes<T>, dz, left);
        }
      }
      TOOTHOPS_UNROLL for (int i = 0; i < kWidth; ++i)
          store(op.grad_center + run.row * channels + first + i * kLanes<T>, sum[i], left);
    };
    in_fours(0, channels / kLanes<T>, [&](int64_t vector, auto width) __attribute__((always_inline)) {
      add_edges(vector * kLanes<T>, width, kLanes<T>);
    });
    if (const int64_t left = channels % kLanes<T>) add_edges(channels - left, std::integral_constant<int, 1>(), left);
  }
}

}  // namespace

template <class T>
template <Isa>
void EdgeGatherBackward<T>::cpu() const {
  const int64_t channels = input.channels;
  CloudSums<T> per_point(grad_source, input.batch, input.rows, (input.k + 1) * channels, input.point_count * channels);
  per_point.run([&](int64_t, int64_t begin, int64_t end, T* cloud_sums) {
    EdgeTile<T> tile(input);
    tile.for_each(begin, end, [&] { gather_backward(*this, tile, cloud_sums); });
  });
}

TOOTHOPS_INSTANTIATE_CPU(EdgeGatherBackward);

}  // namespace toothops
