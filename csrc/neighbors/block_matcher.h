// Offers a block of points to a block of queries. Two filters come first, neither of which can lose a neighbour: the
// product of their projections, and the full product, which never leaves the registers. Pairs that remain are measured
// by direct differences.
#pragma once

#include "neighbors/candidates.h"
#include "neighbors/feature_blocks.h"

namespace toothops {
inline namespace TOOTHOPS_ISA {

// The candidates of a run of query positions.
template <class T>
struct QueryStates {
  QueryStates(const CloudSearch<T>& search, int64_t count)
      : full(Selector<T>::kept(search.wanted()) + std::max<int64_t>(8, search.wanted() / 4)),
        stride(full + kLanes<T>),
        ranks(count * stride),
        indices(count * stride),
        candidates(count),
        reach(round_up(count, kBlock)) {}

  void reset(int64_t begin, int64_t end, T sq_radius) {
    for (int64_t i = begin; i < end; ++i) candidates[i] = {&ranks[i * stride], &indices[i * stride]};
    std::fill(&reach[begin], &reach[end], sq_radius / 2);
    std::fill(&reach[end], &reach[round_up(end, kBlock)], -kInfinity<T>);
  }

  void narrow(int64_t begin, int64_t count, const T* half_bounds) {
    for (int64_t i = 0; i < count; ++i) {
      candidates[begin + i].bound = 2 * half_bounds[i];
      reach[begin + i] = std::min(reach[begin + i], half_bounds[i]);
    }
  }

  T widest_reach(int64_t begin) const {
    Vec<T> most = load(&reach[begin]);
    for (int i = kLanes<T>; i < kBlock; i += kLanes<T>) most = greater(most, load(&reach[begin + i]));
    return lane_max(most);
  }

  const int64_t full, stride;
  Buffer<T> ranks;
  Buffer<Int<T>> indices;
  Buffer<Candidates<T>> candidates;
  Buffer<T> reach;  // half the squared distance beyond which a query takes nothing
};

template <class T>
class BlockMatcher {
 public:
  BlockMatcher(const CloudSearch<T>& search, const FeatureBlocks<T>& queries, const FeatureBlocks<T>& points,
               QueryStates<T>& states, bool projection_filters)
      : selector(search),
        search_(search),
        queries_(queries),
        points_(points),
        states_(states),
        projection_filters_(projection_filters) {
    std::fill_n(no_reach_, kBlock, -kInfinity<T>);
  }

  // The query block's states begin at `state`. If `mutual`, the points are queries too, with states in their positions.
  void match(int64_t query_block, int64_t point_block, int64_t state, bool mutual) {
    query_block_ = query_block, point_block_ = point_block, state_ = state, mutual_ = mutual;
    const int rows = std::min<int64_t>(kBlock, queries_.size - query_block * kBlock);
    const int columns = std::min<int64_t>(kBlock, points_.size - point_block * kBlock);
    const bool diagonal = mutual && query_block == point_block;
    for (int left = 0; left < columns; left += kColumns) {
      const uint32_t real_columns = (uint64_t(1) << std::min(kColumns, columns - left)) - 1;
      int pairs = 0;
      for (int top = 0; top < (diagonal ? std::min(rows, left + kColumns) : rows); top += kPanelRows) {
        uint32_t passed[kPanelRows];
        int survivors = kPanelRows * kColumns;
        if (projection_filters_) survivors = filter(queries_.projected, points_.projected, top, left, passed);
        if (survivors > kWorthAProduct) survivors = filter(queries_.full, points_.full, top, left, passed);
        for (int r = 0; survivors && r < kPanelRows && top + r < rows; ++r) {
          uint32_t bits = passed[r] & real_columns;
          if (diagonal && top + r > left) bits &= ~uint64_t(0) << (top + r - left);
          pairs = list_pairs(bits, (top + r) << 8 | left, pairs);
        }
      }
      measure(pairs);
    }
  }

  Selector<T> selector;

 private:
  TOOTHOPS_INLINE void offer(int64_t state, T distance, int32_t index) {
    Candidates<T>& candidates = states_.candidates[state];
    candidates.offer(search_, distance, index);
    if (__builtin_expect(candidates.size == states_.full, 0)) {
      selector.cut(candidates);
      if (!search_.by_index) states_.reach[state] = candidates.bound / 2;
    }
  }

  static constexpr int kColumns = 2 * kLanes<T>;
  static constexpr int kWorthAProduct = 8;  // so many direct distances cost about as much as a panel

  __attribute__((noinline)) int filter(const PackedVectors<T>& queries, const PackedVectors<T>& points, int top,
                                       int left, uint32_t* passed) const {
    const T* query_norms = &queries.half_norms[query_block_ * kBlock + top];
    const T* point_norms = &points.half_norms[point_block_ * kBlock + left];
    const T* query_reach = &states_.reach[state_ + top];
    const T* point_reach = mutual_ ? &states_.reach[point_block_ * kBlock + left] : no_reach_;
    Vec<T> sums[kPanelRows][2];
    TOOTHOPS_UNROLL for (int r = 0; r < kPanelRows; ++r) {
      TOOTHOPS_UNROLL for (int v = 0; v < 2; ++v) sums[r][v] = -load(point_norms + v * kLanes<T>);
    }
    accumulate_panel<kPanelRows, 2, T>(sums, {queries.block(query_block_) + top, 1, kBlock},
                                       points.block(point_block_) + left, kBlock, queries.dimensions);
    int survivors = 0;
    TOOTHOPS_UNROLL for (int r = 0; r < kPanelRows; ++r) {
      uint32_t beyond = 0;  // so that NaN passes
      TOOTHOPS_UNROLL for (int v = 0; v < 2; ++v) {
        const Vec<T> reach = greater(splat(query_reach[r]), load(point_reach + v * kLanes<T>));
        beyond |= lanes_less(reach, query_norms[r] - sums[r][v]) << v * kLanes<T>;
      }
      survivors += __builtin_popcount(passed[r] = beyond ^ uint32_t((uint64_t(1) << kColumns) - 1));
    }
    return survivors;
  }

  // The first two are written whether they exist or not, which saves a mispredicted branch on most rows.
  TOOTHOPS_INLINE int list_pairs(uint32_t bits, int first, int count) {
    const int end = count + __builtin_popcount(bits);
    do {
      TOOTHOPS_UNROLL for (int i = 0; i < 2; ++i, bits &= bits - 1) pairs_[count++] =
          first + __builtin_ctzll(bits | uint64_t(1) << 32);
    } while (bits);
    return end;
  }

  void measure(int count) {
    const int32_t *query_rows = &queries_.rows[query_block_ * kBlock],
                  *point_rows = &points_.rows[point_block_ * kBlock];
    const CloudSearch<T> search = search_;
    for (int i = 0; i < count; ++i) {
      distances_[i] =
          search.feature_distance(search.query(query_rows[pairs_[i] >> 8]), search.point(point_rows[pairs_[i] & 255]));
    }
    for (int i = 0; i < count; ++i) {
      const int row = pairs_[i] >> 8, column = pairs_[i] & 255;
      offer(state_ + row, distances_[i], point_rows[column]);
      if (mutual_ && query_rows[row] != point_rows[column])
        offer(point_block_ * kBlock + column, distances_[i], query_rows[row]);
    }
  }

  const CloudSearch<T> search_;
  const FeatureBlocks<T>&queries_, &points_;
  QueryStates<T>& states_;
  const bool projection_filters_;
  int64_t query_block_, point_block_, state_;
  bool mutual_;
  uint16_t pairs_[kBlock * kColumns + 2];  // row above column
  T distances_[kBlock * kColumns], no_reach_[kBlock];
};

}  // namespace TOOTHOPS_ISA
}  // namespace toothops
