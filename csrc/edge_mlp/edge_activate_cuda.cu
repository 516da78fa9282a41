// The last norm and activation, applied to a row's extremes alone. Both kernels are bound by memory.
#include "common/row_teams.cuh"
#include "edge_mlp/activation.cuh"
#include "edge_mlp/statistics.cuh"

namespace toothops {
namespace {

template <class T>
struct Winner {
  T z;
  Activated<T> activated;  // zeros in an empty row
  int slot;
};

template <class T>
__device__ __forceinline__ Winner<T> find_winner(const Extremes<T>& in, int64_t row, int channel) {
  const T scale = in.affine[channel], shift = in.affine[in.channels + channel];
  const auto side = [&](int number) {
    const int64_t place = (row * in.sides + number) * in.channels + channel;
    Winner<T> candidate{__ldg(in.values + place), {}, __ldg(in.slots + place)};
    with_activation<T>(in.activation,
                       [&](auto activate) { candidate.activated = activate(scale * candidate.z + shift); });
    return candidate;
  };
  Winner<T> winner = side(0);
  if (in.sides > 1) {
    const Winner<T> other = side(1);
    if (other.activated.value > winner.activated.value) winner = other;
  }
  if (winner.slot < 0) winner.activated = {0, 0};
  return winner;
}

// A team owns a row.
template <class T>
__global__ void __launch_bounds__(kRowTeamThreads) activate_extremes(EdgeActivate<T> op) {
  const Extremes<T>& in = op.input;
  for (int64_t row = first_team_row(); row < in.rows; row += team_row_step()) {
    for (int channel = threadIdx.x; channel < in.channels; channel += blockDim.x) {
      op.out[row * in.channels + channel] = find_winner(in, row, channel).activated.value;
    }
  }
}

// A thread owns one channel of its block's strip, so that the channel's sums stay in registers.
template <class T>
__global__ void __launch_bounds__(kTileThreads)
    activate_extremes_backward(EdgeActivateBackward<T> op, Bands<T> bands, PivotedSums<T>* band_sums) {
  const Extremes<T>& in = op.input;
  const int channel = bands.first_channel() + threadIdx.x % kTileSide<T>;
  const int64_t end = channel < in.channels ? bands.end_row() : 0;
  PivotedSums<T> sums[1];
  for (int64_t row = bands.first_row() + threadIdx.x / kTileSide<T>; row < end; row += kTileThreads / kTileSide<T>) {
    const int64_t place = row * in.channels + channel;
    const T grad = op.grad[place];
    const Winner<T> winner = find_winner(in, row, channel);
    const T dy = grad * winner.activated.derivative;
    if (winner.slot >= 0) sums[0].add(winner.z, dy);
    op.grad_winners[place] = winner.slot >= 0 ? dy * in.affine[channel] : 0;
    op.winners[place] = winner.slot;
  }
  write_band_sums(sums, bands, in.channels, band_sums);
}

}  // namespace

template <class T>
void EdgeActivate<T>::cuda(const CudaContext& context) const {
  launch_row_teams(activate_extremes<T>, input.rows, input.channels, context, *this);
}

template <class T>
void EdgeActivateBackward<T>::cuda(const CudaContext& context) const {
  constexpr size_t shared = kBandSumsBytes<T, 1>;
  const Bands<T> bands(input.rows, kTileTeams, input.channels,
                       resident_blocks(activate_extremes_backward<T>, kTileThreads, shared));
  PivotedSums<T>* band_sums = context.scratch<PivotedSums<T>>(bands.count * input.channels);
  launch(activate_extremes_backward<T>, bands.blocks(), kTileThreads, shared, context, *this, bands, band_sums);
  total_band_sums(band_sums, bands.count, input.channels, 2, sums, context);
}

TOOTHOPS_INSTANTIATE_CUDA(EdgeActivate);
TOOTHOPS_INSTANTIATE_CUDA(EdgeActivateBackward);

}  // namespace toothops
