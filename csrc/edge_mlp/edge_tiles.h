// What the CPU edge kernels share: a cache-sized list of edges without the padding, and the activations.
#pragma once

#include <numeric>

#include "common/matrix.h"
#include "common/simd_math.h"
#include "common/value_checks.h"
#include "edge_mlp/edge_mlp.h"

namespace toothops {
inline namespace TOOTHOPS_ISA {

constexpr int kTileEdges = 120;

template <class T>
TOOTHOPS_INLINE void prefetch(const T* values, int64_t count) {
  for (int64_t at = 0; at < count; at += 64 / sizeof(T)) __builtin_prefetch(values + at);
}

template <class T>
class Activator {
 public:
  struct Result {
    Vec<T> value, slope;
  };

  explicit Activator(Activation kind)
      : is_mish_(kind == Activation::mish),
        negative_slope_(splat<T>(kind == Activation::relu         ? 0
                                 : kind == Activation::leaky_relu ? kLeakySlope
                                                                  : 1)) {}

  template <int kCount>
  TOOTHOPS_INLINE void operator()(const Vec<T> (&y)[kCount], Result (&results)[kCount]) const {
    if (!is_mish_) {
      TOOTHOPS_UNROLL for (int i = 0; i < kCount; ++i) {
        const Vec<T> slope = y[i] > 0 ? splat<T>(1) : negative_slope_;
        results[i] = {y[i] * slope, slope};
      }
      return;
    }
    // tanh(softplus(y)) = n / (n + 2) with n = e (e + 2) and e = exp(y); from 20 on it rounds to 1.
    Vec<T> powers[kCount];
    TOOTHOPS_UNROLL for (int i = 0; i < kCount; ++i) powers[i] = lesser(splat<T>(20), y[i]);
    exponentiate(powers);
    TOOTHOPS_UNROLL for (int i = 0; i < kCount; ++i) {
      const Vec<T> e = powers[i], n = e * (e + 2), inverse = 1 / (n + 2), gate = n * inverse;
      results[i] = {y[i] * gate,
                    multiply_add(4 * lesser(splat<T>(20), y[i]) * inverse, multiply_add(e, e, e) * inverse, gate)};
    }
  }

 private:
  bool is_mish_;
  Vec<T> negative_slope_;
};

template <class T>
struct EdgeTile {
  // A row's edges within the tile. A long row continues in the next tile; an empty one has begin == end.
  struct Run {
    int64_t row;
    const T* center;  // zeros if the input is stored
    int begin, end;
    bool opens_row;
  };

  explicit EdgeTile(const Edges<T>& input, int64_t widest = 0)
      : in(input), zeros(std::max(input.channels, widest), T()) {}

  // Fills the tile with the edges of rows [first_row, end_row) of the batch, and calls body() each time it is full.
  template <class Body>
  void for_each(int64_t first_row, int64_t end_row, const Body& body) {
    const auto flush = [&] {
      body();
      count = run_count = 0;
    };
    for (int64_t begin = first_row, end; begin < end_row; begin = end) {
      const int64_t cloud = begin / in.rows;
      end = std::min(end_row, (cloud + 1) * in.rows);
      const int64_t* order = order_rows(begin, end);
      for (int64_t i = 0; i < end - begin; ++i) {
        if (i + kRowsAhead < end - begin) prefetch_row(order[i + kRowsAhead]);
        add_row(cloud, order[i], flush);
      }
    }
    if (run_count) flush();
  }

  const Run* begin() const { return runs; }
  const Run* end() const { return runs + run_count; }

  // Where edge e of a run lies in a (batch, rows, k, channels) tensor.
  int64_t offset(const Run& run, int e, int64_t channels) const { return (run.row * in.k + slot[e]) * channels; }

  // hidden = activation(scale * z + shift), and its slope if kSlopes.
  template <bool kSlopes>
  void activate(const T* affine, Activation kind, const Matrix<T>& hidden, const Matrix<T>& slopes) const {
    const Activator<T> activator(kind);
    const int64_t channels = in.channels, stride = hidden.stride;
    for (const Run& run : *this) {
      for (int64_t c = 0; c < channels; c += kLanes<T>) {
        const int64_t left = channels - c;
        const Vec<T> scale = load(affine + c, left), center = load(run.center + c, left);
        const Vec<T> shift = load(affine + channels + c, left);
        T *values = hidden.row(0) + c, *derivatives = slopes.row(0) + c;
        in_fours(run.begin, run.end, [&](int64_t e, auto width) __attribute__((always_inline)) {
          constexpr int kWidth = width;
          Vec<T> y[kWidth];
          typename Activator<T>::Result results[kWidth];
          TOOTHOPS_UNROLL for (int i = 0; i < kWidth; ++i) y[i] =
              multiply_add(load(source[e + i] + c, left) + center, scale, shift);
          activator(y, results);
          TOOTHOPS_UNROLL for (int i = 0; i < kWidth; ++i) {
            store(values + (e + i) * stride, results[i].value);
            if (kSlopes) store(derivatives + (e + i) * stride, results[i].slope);
          }
        });
      }
    }
  }

  const Edges<T> in;
  const Buffer<T> zeros;
  int count = 0, run_count = 0;
  const T* source[kTileEdges];
  int32_t point[kTileEdges], slot[kTileEdges];
  Run runs[kTileEdges];

 private:
  static constexpr int kRowsAhead = 6;
  static constexpr int64_t kCacheBytes = 1 << 18;

  // Rows with the same lowest neighbour share most of the others. Taken together, they find those in cache.
  const int64_t* order_rows(int64_t begin, int64_t end) {
    const int64_t rows = end - begin, points = in.point_count, k = in.k;
    int64_t* order = order_.reserve(rows);
    if (!in.center || k < 6 || rows * k < 2 * points || points * in.channels * int64_t(sizeof(T)) < kCacheBytes) {
      std::iota(order, order + rows, begin);
      return order;
    }
    Buffer<uint32_t> lowest(rows);
    Buffer<int64_t> starts(points + 2, 0);
    for (int64_t i = 0; i < rows; ++i) {
      const int64_t* index = in.index + (begin + i) * k;
      uint32_t least = points;  // padding counts as high
      for (int64_t s = 0; s < k; ++s) least = std::min(least, static_cast<uint32_t>(index[s]));
      ++starts[1 + (lowest[i] = least)];
    }
    std::partial_sum(&starts[0], &starts[points + 1], &starts[0]);
    for (int64_t i = 0; i < rows; ++i) order[starts[lowest[i]]++] = begin + i;
    return order;
  }

  void prefetch_row(int64_t row) const {
    for (int64_t s = 0; s < in.k + 7 && s < 64; s += 8) __builtin_prefetch(in.index + row * in.k + s);
    if (in.center) prefetch(in.center + row * in.channels, in.channels);
  }

  template <class Flush>
  TOOTHOPS_INLINE void add_row(int64_t cloud, int64_t row, const Flush& flush) {
    const int64_t k = in.k, channels = in.channels, points = in.point_count;
    const int64_t* index = in.index + row * k;
    const bool gathered = in.center;
    const T* center = gathered ? in.center + row * channels : zeros.data();
    const T* first = in.source + (gathered ? cloud * points : row * k) * channels;
    int64_t s = 0;
    do {
      const bool opens_row = s == 0;
      int end = count;
      for (; s < k && end < kTileEdges; ++s) {
        const int64_t neighbor = index[s];
        if (!is_present("the edges' index", neighbor, points)) continue;
        point[end] = neighbor, slot[end] = s;
        __builtin_prefetch(source[end++] = first + (gathered ? neighbor : s) * channels);
      }
      runs[run_count++] = {row, center, count, end, opens_row};
      count = end;
      if (count == kTileEdges || run_count == kTileEdges) flush();
    } while (s < k);
  }

  Buffer<int64_t> order_;
};

// Rows come in no order that the hardware could foresee.
template <class T>
void prefetch_gradients(const EdgeTile<T>& tile, const EdgeGradient<T>& grad, int64_t width, const T* grad_center) {
  for (const auto& run : tile) {
    if (grad.winners) prefetch(grad.direct + run.row * width, width), prefetch(grad.winners + run.row * width, width);
    if (grad_center) prefetch(grad_center + run.row * tile.in.channels, tile.in.channels);
  }
}

// Moves single-precision sums of (2, channels) into the running totals, before they grow long enough to lose digits.
template <class T>
void flush_sums(const Matrix<T>& sums, int64_t channels, double* totals) {
  for (int which = 0; which < 2; ++which) {
    T* from = sums.row(which);
    for (int64_t c = 0; c < channels; ++c) totals[which * channels + c] += std::exchange(from[c], T());
  }
}

template <class T>
TOOTHOPS_INLINE void add_into(T* to, Vec<T> value, int64_t count = kLanes<T>) {
  store(to, load(to, count) + value, count);
}

}  // namespace TOOTHOPS_ISA
}  // namespace toothops
