// Threads take spans of points, a tile at a time, and backward computes all but the cosines again. Bound by the
// prototype products and the exponentials.
#include "mats_loss/lane_tile.h"

namespace toothops {
namespace {

constexpr int64_t kSpan = 512;  // points in a task, and in a single-precision partial sum

template <class T>
T* cosines_at(const MatsInput<T>& in, int64_t cloud, int64_t row) {
  static_assert(LaneTile<T>::kPoints <= kSpareRows);
  return in.cosines + (row + cloud * kSpareRows) * in.classes;
}

// Calls body(tile, task, cloud, begin, counted_end, end) for spans of the batch's rows.
template <class T, class Body>
void for_spans(const MatsInput<T>& in, const Body& body) {
  const int64_t spans = divide_up(in.point_count, kSpan);
  parallel_workers(in.batch * spans, [&](TaskQueue& tasks) {
    LaneTile<T> tile(in);
    for (int64_t task; tasks.pop(task);) {
      const int64_t cloud = task / spans, first = cloud * in.point_count, begin = task % spans * kSpan;
      const int64_t length = checked_length("mats_loss: lengths", in.lengths, cloud, in.point_count);
      const int64_t end = std::min(begin + kSpan, in.point_count);
      body(tile, task, cloud, first + begin, first + std::clamp(length, begin, end), first + end);
    }
  });
}

}  // namespace

template <class T>
template <Isa>
void MatsSums<T>::cpu() const {
  const int64_t columns = kClassShares + input.classes, spans = divide_up(input.point_count, kSpan);
  Buffer<T> span_sums(input.batch * spans * columns);
  for_spans(input, [&](LaneTile<T>& tile, int64_t task, int64_t cloud, int64_t begin, int64_t end, int64_t) {
    Buffer<T> lanes(columns * kLanes<T>, T());
    for (int64_t row = begin; row < end; row += tile.kPoints) {
      tile.evaluate(row, std::min<int64_t>(tile.kPoints, end - row), cosines_at(input, cloud, row), true);
      tile.add_to(lanes.data());
    }
    for (int64_t c = 0; c < columns; ++c) span_sums[task * columns + c] = lane_sum(load(&lanes[c * kLanes<T>]));
  });
  for (int64_t cloud = 0; cloud < input.batch; ++cloud) {
    checked_length("mats_loss: lengths", input.lengths, cloud, input.point_count);  // clouds of no rows have no span
    for (int64_t c = 0; c < columns; ++c) {
      double total = 0;
      for (int64_t span = 0; span < spans; ++span) total += span_sums[(cloud * spans + span) * columns + c];
      sums[cloud * columns + c] = total;
    }
  }
}

template <class T>
template <Isa>
void MatsSumsBackward<T>::cpu() const {
  for_spans(input, [&](LaneTile<T>& tile, int64_t, int64_t cloud, int64_t begin, int64_t counted_end, int64_t end) {
    for (int64_t row = begin; row < counted_end; row += tile.kPoints) {
      tile.evaluate(row, std::min<int64_t>(tile.kPoints, counted_end - row), cosines_at(input, cloud, row), false);
      tile.backward(grad_sums + cloud * (kClassShares + input.classes), grad_logits, grad_features);
    }
    std::fill(grad_logits + counted_end * input.classes, grad_logits + end * input.classes, T());
    if (grad_features) std::fill(grad_features + counted_end * input.width, grad_features + end * input.width, T());
  });
}

TOOTHOPS_INSTANTIATE_CPU(MatsSums);
TOOTHOPS_INSTANTIATE_CPU(MatsSumsBackward);

}  // namespace toothops
