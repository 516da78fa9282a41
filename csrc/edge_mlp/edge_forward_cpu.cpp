// Each thread takes a run of rows, one tile of edges at a time, with vectors along the channels. A tile is activated,
// multiplied, summed and pooled while it is in cache. Bound by the product, or without one by gathering the rows.
#include "common/cloud_sums.h"
#include "edge_mlp/edge_tiles.h"

namespace toothops {
namespace {

template <class T>
class Forward {
 public:
  using V = Vec<T>;
  using Run = typename EdgeTile<T>::Run;

  Forward(const EdgeForward<T>& op, const Matrix<T>& weight, double* moments)
      : op_(op),
        width_(op.out_channels),
        weight_(weight),
        moments_(moments),
        tile_(op.input, width_),
        hidden_(op.weight ? kTileEdges : 0, op.input.channels),
        product_(op.weight ? kTileEdges : 0, width_),
        sums_(3, width_) {
    for (int e = 0; e < kTileEdges && op.weight; ++e) products_[e] = product_.row(e);
  }

  void run(int64_t first_row, int64_t end_row) {
    const auto reduce = op_.moments ? reducer<true>() : reducer<false>();
    tile_.for_each(first_row, end_row, [&] {
      for (const Run& run : tile_) {
        prefetch(op_.extremes + run.row * op_.sides * width_, op_.sides * width_);
        prefetch(op_.slots + run.row * op_.sides * width_, op_.sides * width_);
      }
      if (op_.weight) {
        tile_.template activate<false>(op_.affine, op_.activation, hidden_, hidden_);
        multiply(hidden_.view(), weight_, product_, tile_.count, op_.input.channels, width_);
      }
      const T* const* z = op_.weight ? products_ : tile_.source;
      for (const Run& run : tile_) {
        const T* center = op_.weight ? tile_.zeros.data() : run.center;
        if (op_.moments && run.begin == 0 && run.end > 0) {
          for (int64_t c = 0; c < width_; ++c) pivot()[c] = z[0][c] + center[c];
        }
        (this->*reduce)(run, z, center);
        for (int e = run.begin; e < run.end && op_.stored; ++e) {
          std::copy_n(z[e], width_, op_.stored + tile_.offset(run, e, width_));
        }
      }
      if (op_.moments && tile_.count) add_moments();
    });
  }

 private:
  T* pivot() const { return sums_.row(2); }

  template <bool kMoments>
  auto reducer() const {
    return op_.sides == 0   ? &Forward::reduce<kMoments, 0>
           : op_.sides == 1 ? &Forward::reduce<kMoments, 1>
                            : &Forward::reduce<kMoments, 2>;
  }

  template <bool kMoments, int kSides>
  void reduce(const Run& run, const T* const* z, const T* centers) {
    const int begin = run.begin, end = run.end;
    for (int64_t c = 0; c < width_; c += kLanes<T>) {
      const int64_t left = width_ - c, out = run.row * kSides * width_ + c;
      const V center = load(centers + c, left), origin = load(pivot() + c);
      V sum{}, sum_of_squares{}, sign[2], best[2];
      Ints<T> winner[2];
      TOOTHOPS_UNROLL for (int side = 0; side < kSides; ++side) {
        sign[side] = load(op_.signs + side * width_ + c, left);
        if (run.opens_row) {
          best[side] = begin < end ? sign[side] * (load(z[begin] + c, left) + center) : V{};
          winner[side] = splat<Int<T>>(begin < end ? tile_.slot[begin] : kPadding);
        } else {
          best[side] = sign[side] * load(op_.extremes + out + side * width_, left);
          winner[side] = load_ints<T>(op_.slots + out + side * width_, left);
        }
      }
      for (int e = begin; e < end; ++e) {
        const V value = load(z[e] + c, left) + center;
        if (kMoments) {
          sum += value - origin;
          sum_of_squares = multiply_add(value - origin, value - origin, sum_of_squares);
        }
        TOOTHOPS_UNROLL for (int side = 0; side < kSides; ++side) {
          const V signed_value = sign[side] * value;
          winner[side] = signed_value > best[side] ? splat<Int<T>>(tile_.slot[e]) : winner[side];
          best[side] = greater(signed_value, best[side]);
        }
      }
      if (kMoments) add_into(sums_.row(0) + c, sum), add_into(sums_.row(1) + c, sum_of_squares);
      TOOTHOPS_UNROLL for (int side = 0; side < kSides; ++side) {
        store(op_.extremes + out + side * width_, sign[side] * best[side], left);
        store_ints<T>(op_.slots + out + side * width_, winner[side], left);
      }
    }
  }

  void add_moments() {
    const double count = tile_.count;
    for (int64_t c = 0; c < width_; ++c) {
      const double origin = pivot()[c];
      moments_[c] += count;
      moments_[width_ + c] += count * origin;
      moments_[2 * width_ + c] += origin * (count * origin + 2.0 * sums_.row(0)[c]);
    }
    flush_sums(sums_, width_, moments_ + width_);
  }

  const EdgeForward<T> op_;
  const int64_t width_;
  const Matrix<T>& weight_;  // transposed
  double* const moments_;
  EdgeTile<T> tile_;
  Matrix<T> hidden_, product_;
  Matrix<T> sums_;  // of z - pivot and its square, then the pivot: the tile's first z
  const T* products_[kTileEdges];
};

}  // namespace

template <class T>
template <Isa>
void EdgeForward<T>::cpu() const {
  const Parts parts(input.batch * input.rows, (input.k + 1) * out_channels);
  const PartTotals totals(parts, 3 * out_channels);
  const Matrix<T> transposed({weight, 1, input.channels}, weight ? input.channels : 0, out_channels);
  parallel_tasks(parts.count, [&](int64_t part) {
    Forward<T>(*this, transposed, totals.of(part)).run(parts.begin(part), parts.end(part));
  });
  if (moments) totals.write(moments);
}

TOOTHOPS_INSTANTIATE_CPU(EdgeForward);

}  // namespace toothops
