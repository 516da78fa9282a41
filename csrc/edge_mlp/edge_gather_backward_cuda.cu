#include "common/scatter.cuh"
#include "edge_mlp/edge_mlp.h"

namespace toothops {
namespace {

// The gradient dz of one row and channel of the gathered layer, as a function of the edge.
template <class T>
struct RowGradient {
  int winner = -1;
  T direct = 0, offset = 0, slope = 0, center = 0;

  __device__ __forceinline__ RowGradient(const EdgeGatherBackward<T>& op, int64_t row, int64_t channel) {
    const int64_t place = row * op.input.channels + channel;
    if (op.grad.winners) {
      winner = __ldg(op.grad.winners + place);
      direct = __ldg(op.grad.direct + place);
    }
    if (op.grad.correction) {
      offset = __ldg(op.grad.correction + channel);
      slope = __ldg(op.grad.correction + op.input.channels + channel);
      center = __ldg(op.input.center + place);
    }
  }

  __device__ __forceinline__ T at(const EdgeGatherBackward<T>& op, int slot, int64_t source_place) const {
    const T through_statistics =
        op.grad.correction ? offset + slope * (__ldg(op.input.source + source_place) + center) : 0;
    return slot == winner ? direct + through_statistics : through_statistics;
  }
};

// A team owns a row and a thread a channel: it sums the row's dz in a register and, if `pushes`, adds each to its
// point. Bound by those atomics in L2. With a frozen norm only the winner has a gradient, and only it is visited.
template <class T>
__global__ void __launch_bounds__(kRowTeamThreads) sum_row_gradients(EdgeGatherBackward<T> op, bool pushes) {
  const Edges<T>& in = op.input;
  for (int64_t row = first_team_row(); row < in.batch * in.rows; row += team_row_step()) {
    const int64_t first_point = row / in.rows * in.point_count;
    for (int channel = threadIdx.x; channel < in.channels; channel += blockDim.x) {
      const RowGradient<T> gradient(op, row, channel);
      const int begin = op.grad.correction ? 0 : max(gradient.winner, 0);
      const int end = op.grad.correction ? in.k : min(int64_t{gradient.winner} + 1, in.k);
      T sum = 0;
      for (int slot = begin; slot < end; ++slot) {
        const int point = checked_point(__ldg(in.index + row * in.k + slot), in.point_count);
        if (point == kPadding) continue;
        const int64_t place = (first_point + point) * in.channels + channel;
        const T dz = gradient.at(op, slot, place);
        sum += dz;
        if (pushes) atomicAdd(op.grad_source + place, dz);
      }
      op.grad_center[row * in.channels + channel] = sum;
    }
  }
}

template <class T>
struct SlotGradient {
  EdgeGatherBackward<T> op;

  __device__ T operator()(int64_t slot, int64_t point, int64_t channel) const {
    const int64_t row = slot / op.input.k;
    return RowGradient<T>(op, row, channel).at(op, slot - row * op.input.k, point * op.input.channels + channel);
  }
};

}  // namespace

template <class T>
void EdgeGatherBackward<T>::cuda(const CudaContext& context) const {
  if (context.deterministic) {
    scatter({input.index, input.batch, input.rows * input.k, input.point_count}, input.channels, SlotGradient<T>{*this},
            grad_source, context);
  } else {
    fill_bytes(grad_source, 0, input.batch * input.point_count * input.channels, context);
  }
  launch_row_teams(sum_row_gradients<T>, input.batch * input.rows, input.channels, context, *this,
                   !context.deterministic);
}

TOOTHOPS_INSTANTIATE_CUDA(EdgeGatherBackward);

}  // namespace toothops
