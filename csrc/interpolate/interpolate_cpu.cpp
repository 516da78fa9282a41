// Threads take runs of queries, and vectors run along the channels. Bound by reading k rows for each query.
#include "common/cloud_sums.h"
#include "common/value_checks.h"
#include "interpolate/interpolate.h"

namespace toothops {
namespace {

// One query's neighbours, without the padding, and their weights, which add up to 1.
template <class T>
struct Weights {
  explicit Weights(int64_t k) : slot(k), offset(k), weight(k) {}

  void find(const InterpolationInput<T>& in, int64_t row) {
    count = 0, nearest = kInfinity<T>;
    for (int64_t at = row * in.k; at < (row + 1) * in.k; ++at) {
      if (!is_present("interpolate: neighbors.index", in.index[at], in.point_count)) continue;
      nearest = lesser(in.sq_dist[at], nearest);
      slot[count] = at;
      offset[count++] = in.index[at] * in.channels;
    }
    T total = 0;
    for (int64_t i = 0; i < count; ++i) {
      const T sq_dist = in.sq_dist[slot[i]], ratio = nearest / sq_dist;
      total += weight[i] = std::sqrt(sq_dist == nearest ? 1 : ratio);
    }
    const T share = 1 / total;
    for (int64_t i = 0; i < count; ++i) weight[i] *= share;
  }

  TOOTHOPS_INLINE Vec<T> mean(const T* values, int64_t channels_left) const {
    Vec<T> sum{};
    for (int64_t i = 0; i < count; ++i)
      sum = multiply_add(load(values + offset[i], channels_left), splat(weight[i]), sum);
    return sum;
  }

  Buffer<int64_t> slot, offset;
  Buffer<T> weight;
  int64_t count;
  T nearest;
};

template <class T>
void write_distance_gradient(const InterpolationInput<T>& in, const Weights<T>& weights, const T* values, const T* grad,
                             T* grad_sq_dist) {
  for (int64_t c = 0; c < in.channels && weights.nearest > 0; c += kLanes<T>) {
    const int64_t left = in.channels - c;
    const Vec<T> mean = weights.mean(values + c, left), pull = load(grad + c, left);
    for (int64_t i = 0; i < weights.count; ++i) {
      const T along = lane_sum(pull * (load(values + weights.offset[i] + c, left) - mean));
      grad_sq_dist[weights.slot[i]] -= along * weights.weight[i] / (2 * in.sq_dist[weights.slot[i]]);
    }
  }
}

}  // namespace

template <class T>
template <Isa>
void Interpolate<T>::cpu() const {
  const int64_t channels = input.channels;
  parallel_ranges(input.batch * input.query_count, input.k * (channels + 16), [&](int64_t begin, int64_t end) {
    Weights<T> weights(input.k);
    for (int64_t row = begin; row < end; ++row) {
      weights.find(input, row);
      const T* values = input.values + row / input.query_count * input.point_count * channels;
      for (int64_t c = 0; c < channels; c += kLanes<T>) {
        store(out + row * channels + c, weights.mean(values + c, channels - c), channels - c);
      }
    }
  });
}

template <class T>
template <Isa>
void InterpolateBackward<T>::cpu() const {
  const int64_t channels = input.channels, size = input.point_count * channels;
  CloudSums<T> per_point(grad_values, input.batch, input.query_count, input.k * (channels + 16), size);
  per_point.run([&](int64_t cloud, int64_t begin, int64_t end, T* sums) {
    Weights<T> weights(input.k);
    for (int64_t row = begin; row < end; ++row) {
      weights.find(input, row);
      const T* pull = grad + row * channels;
      for (int64_t i = 0; i < weights.count; ++i)
        add_scaled(sums + weights.offset[i], pull, weights.weight[i], channels);
      if (!grad_sq_dist) continue;
      std::fill_n(grad_sq_dist + row * input.k, input.k, T());
      write_distance_gradient(input, weights, input.values + cloud * size, pull, grad_sq_dist);
    }
  });
}

TOOTHOPS_INSTANTIATE_CPU(Interpolate);
TOOTHOPS_INSTANTIATE_CPU(InterpolateBackward);

}  // namespace toothops
