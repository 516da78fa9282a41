// One thread a matrix, with lanes across the columns. A step of a search is one pass over a row of costs, which lowers
// the distances and finds their least. Bound by that pass's loads and stores in the first-level cache.
#include <vector>

#include "assign/assign.h"
#include "common/buffer.h"
#include "common/simd.h"
#include "common/threads.h"

namespace toothops {
namespace {

constexpr int kWidth = kLanes<double>;
constexpr double kFar = kInfinity<double>;

TOOTHOPS_INLINE Vec<double> load_widened(const double* from) { return load(from); }
TOOTHOPS_INLINE Vec<double> load_widened(const float* from) {
  using Half = VectorOf<float, TOOTHOPS_VECTOR_BYTES / 2>::unaligned;
  return __builtin_convertvector(*reinterpret_cast<const Half*>(from), Vec<double>);
}

template <class T>
class Solver {
 public:
  explicit Solver(int64_t columns)
      : columns_(columns), padded_(round_up(columns, kWidth)), distance_(padded_), previous_(padded_) {}

  // Each column's row, or -1.
  const int64_t* solve(const T* cost, int64_t rows) {
    cost_ = cost;
    owner_.assign(padded_, kPadding);
    std::fill_n(price_.assign(padded_, NAN), columns_, 0);
    for (int64_t row = 0; row < rows; ++row) add(row);
    return owner_.data();
  }

 private:
  struct Settled {
    int64_t column;
    double distance, price;
  };

  void add(int64_t root) {
    settled_.clear();
    int64_t end = kPadding;
    double least_offset = 0;
    for (double distance = relax<true>(root, 0, kPadding); distance < kFar;) {
      const int64_t column = nearest(distance), row = owner_[column];
      settled_.push_back({column, distance, price_[column]});
      if (row == kPadding) {
        end = column;
        break;
      }
      const double offset = distance - (cost_[row * columns_ + column] - price_[column]);
      if (offset < least_offset) least_offset = offset, end = column;
      price_[column] = NAN, distance_[column] = kFar;
      distance = relax<false>(row, offset, column);
    }
    for (const auto& [column, distance, price] : settled_) {
      price_[column] = price + (distance - settled_.back().distance);
    }
    for (; end != kPadding; end = previous_[end]) {
      owner_[end] = previous_[end] == kPadding ? root : owner_[previous_[end]];
    }
  }

  // Offers every column the path through `row`, which owns column `through`. Returns the least distance.
  template <bool kFirst>
  double relax(int64_t row, double offset, int64_t through) {
    const T* costs = cost_ + row * columns_;
    const double* prices = price_.data();
    double* distances = distance_.data();
    int64_t* previous = previous_.data();
    const auto lowered = [&](int64_t at, Vec<double> cost) {
      const Vec<double> finite_or_nan = multiply_add(cost, Vec<double>{}, cost);
      const Vec<double> offered = (finite_or_nan - load(prices + at)) + offset;
      const Vec<double> known = kFirst ? splat(kFar) : load(distances + at), least = lesser(offered, known);
      store(previous + at, kFirst ? splat(through) : offered < known ? splat(through) : load(previous + at));
      store(distances + at, least);
      return least;
    };
    Vec<double> least[2] = {splat(kFar), splat(kFar)};
    int64_t at = 0;
    for (const int64_t columns = columns_; at + 2 * kWidth <= columns; at += 2 * kWidth) {
      least[0] = lesser(least[0], lowered(at, load_widened(costs + at)));
      least[1] = lesser(least[1], lowered(at + kWidth, load_widened(costs + at + kWidth)));
    }
    for (; at < columns_; at += kWidth) {
      T rest[kLanes<T>];
      store(rest, load(costs + at, columns_ - at));
      least[0] = lesser(least[0], lowered(at, load_widened(rest)));
    }
    return lane_min(lesser(least[0], least[1]));
  }

  int64_t nearest(double distance) const {
    int64_t first = kPadding;
    for (int64_t at = 0; at < padded_; at += kWidth) {
      const unsigned tied = lane_bits(load(&distance_[at]) == distance);
      if (__builtin_expect(!tied, 1)) continue;
      if (const unsigned free = tied & lane_bits(load(&owner_[at]))) return at + __builtin_ctz(free);
      if (first == kPadding) first = at + __builtin_ctz(tied);
    }
    return first;
  }

  const int64_t columns_, padded_;
  const T* cost_;
  Buffer<double> price_;  // NaN while a column is settled, and past the last, so that no path to it is taken
  Buffer<double> distance_;
  Buffer<int64_t> previous_, owner_;
  std::vector<Settled> settled_;
};

}  // namespace

template <class T>
template <Isa>
void Assignment<T>::cpu() const {
  const int64_t size = by_column ? columns : rows;
  std::fill_n(index, batch * size, kPadding);
  parallel_ranges(batch, rows * columns, [&](int64_t begin, int64_t end) {
    Solver<T> solver(columns);
    for (int64_t matrix = begin; matrix < end; ++matrix) {
      const int64_t* owner = solver.solve(cost + matrix * rows * columns, rows);
      for (int64_t column = 0; column < columns; ++column) {
        const int64_t row = owner[column];
        if (row != kPadding) index[matrix * size + (by_column ? column : row)] = by_column ? row : column;
      }
    }
  });
}

TOOTHOPS_INSTANTIATE_CPU(Assignment);

}  // namespace toothops
