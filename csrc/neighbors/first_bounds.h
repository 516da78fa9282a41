// A first bound for each query of a block, from its products with a few nearby blocks. Without one, a query would
// measure and sort most of the first points that it meets.
#pragma once

#include "neighbors/feature_blocks.h"

namespace toothops {
inline namespace TOOTHOPS_ISA {

template <class T>
class FirstBounds {
 public:
  static int64_t blocks_wanted(int64_t k) { return std::max<int64_t>(4, divide_up(2 * k, kBlock)); }

  FirstBounds(const FeatureBlocks<T>& queries, const FeatureBlocks<T>& points, int64_t k)
      : queries_(queries), points_(points), k_(k), count_(std::min(blocks_wanted(k), points.count)) {}

  // For each query, a value that at least k of half its squared distances do not exceed; inf if there is none.
  // nearby(i) names the ith of the blocks to look at.
  template <class Nearby>
  const T* of(int64_t block, const Nearby& nearby) {
    T* const halves = halves_.reserve(count_ * kBlock * kColumns);
    const int64_t dimensions = points_.full.dimensions;
    for (int left = 0; left < kBlock && block * kBlock + left < queries_.size; left += kColumns) {
      const T* query_norms = &queries_.most_half_norms[block * kBlock + left];
      T* row = halves;
      for (int64_t i = 0; i < count_; ++i) {
        const int64_t other = nearby(i), members = std::min<int64_t>(kBlock, points_.size - other * kBlock);
        multiply<T>({points_.full.block(other), 1, kBlock}, queries_.full.block(block) + left, kBlock, row, kColumns,
                    members, dimensions, kColumns);
        for (int64_t point = other * kBlock; point < other * kBlock + members; ++point, row += kColumns) {
          const T point_norm = points_.most_half_norms[point];
          TOOTHOPS_UNROLL for (int at = 0; at < kColumns; at += kLanes<T>) {
            store(row + at, lesser(load(query_norms + at) + point_norm - load(row + at), splat(kInfinity<T>)));
          }
        }
      }
      bisect(halves, row, bounds_ + left);
    }
    return bounds_;
  }

 private:
  static constexpr int kColumns = 2 * kLanes<T>;
  static constexpr int kLowestBit = std::numeric_limits<T>::digits - 7;  // leaves the bound within 1 part in 64

  // Finds the leading bits of each column's kth least, which order as the numbers do, and rounds up.
  void bisect(const T* rows, const T* end, T* bounds) const {
    Ints<T> known[2] = {};
    for (int bit = 8 * sizeof(T) - 2; bit >= kLowestBit; --bit) {
      const Ints<T> tried[2] = {known[0] | Int<T>(1) << bit, known[1] | Int<T>(1) << bit};
      Ints<T> below[2] = {};
      _Pragma("GCC unroll 2") for (const T* row = rows; row < end; row += kColumns) {
        TOOTHOPS_UNROLL for (int v = 0; v < 2; ++v) count_less(below[v], Ints<T>(load(row + v * kLanes<T>)), tried[v]);
      }
      TOOTHOPS_UNROLL for (int v = 0; v < 2; ++v) known[v] = below[v] < Int<T>(k_) ? tried[v] : known[v];
    }
    for (int v = 0; v < 2; ++v) {
      store(bounds + v * kLanes<T>, lesser(Vec<T>(known[v] | ((Int<T>(1) << kLowestBit) - 1)), splat(kInfinity<T>)));
    }
  }

  const FeatureBlocks<T>&queries_, &points_;
  const int64_t k_, count_;
  Buffer<T> halves_;  // (points, kColumns)
  T bounds_[kBlock];
};

}  // namespace TOOTHOPS_ISA
}  // namespace toothops
