// The last norm and activation, on each row's extremes only. Threads take runs of rows; bound by memory.
#include "common/cloud_sums.h"
#include "edge_mlp/edge_tiles.h"

namespace toothops {
namespace {

template <class T>
struct Winner {
  Vec<T> z, value, slope;
  Ints<T> slot;
};

template <class T>
TOOTHOPS_INLINE Winner<T> find_winner(const Extremes<T>& in, const Activator<T>& activator, int64_t row, int64_t c) {
  const int64_t left = in.channels - c;
  const Vec<T> scale = load(in.affine + c, left), shift = load(in.affine + in.channels + c, left);
  const auto of_side = [&](int side) __attribute__((always_inline)) {
    const int64_t at = (row * in.sides + side) * in.channels + c;
    const Vec<T> z = load(in.values + at, left);
    const Ints<T> slot = load_ints<T>(in.slots + at, left);
    typename Activator<T>::Result result[1];
    activator({multiply_add(z, scale, shift)}, result);
    return Winner<T>{z, slot < 0 ? Vec<T>{} : result->value, slot < 0 ? Vec<T>{} : result->slope, slot};
  };
  const Winner<T> first = of_side(0);
  if (in.sides == 1) return first;
  const Winner<T> second = of_side(1);
  const auto wins = second.value > first.value;
  return {wins ? second.z : first.z, wins ? second.value : first.value, wins ? second.slope : first.slope,
          wins ? second.slot : first.slot};
}

}  // namespace

template <class T>
template <Isa>
void EdgeActivate<T>::cpu() const {
  parallel_ranges(input.rows, input.channels, [&](int64_t begin, int64_t end) {
    const Extremes<T> in = input;
    const Activator<T> activator(in.activation);
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t c = 0; c < in.channels; c += kLanes<T>) {
        store(out + row * in.channels + c, find_winner(in, activator, row, c).value, in.channels - c);
      }
    }
  });
}

template <class T>
template <Isa>
void EdgeActivateBackward<T>::cpu() const {
  const Parts parts(input.rows, input.channels);
  const PartTotals totals(parts, 2 * input.channels);
  parallel_tasks(parts.count, [&](int64_t part) {
    const Extremes<T> in = input;
    const Activator<T> activator(in.activation);
    const Matrix<T> recent(2, in.channels);
    for (int64_t row = parts.begin(part), end = parts.end(part); row < end; ++row) {
      for (int64_t c = 0; c < in.channels; c += kLanes<T>) {
        const int64_t left = in.channels - c, at = row * in.channels + c;
        const Winner<T> winner = find_winner(in, activator, row, c);
        const Vec<T> dy = winner.slot < 0 ? Vec<T>{} : load(grad + at, left) * winner.slope;
        store(grad_winners + at, dy * load(in.affine + c, left), left);
        store_ints<T>(winners + at, winner.slot, left);
        add_into(recent.row(0) + c, dy);
        add_into(recent.row(1) + c, dy * winner.z);
      }
      if (row % 64 == 63 || row + 1 == end) flush_sums(recent, in.channels, totals.of(part));
    }
  });
  totals.write(sums);
}

TOOTHOPS_INSTANTIATE_CPU(EdgeActivate);
TOOTHOPS_INSTANTIATE_CPU(EdgeActivateBackward);

}  // namespace toothops
