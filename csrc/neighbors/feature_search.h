// Search in more than three dimensions. Pairs of blocks pass up to three filters, none of which can lose a neighbour:
// their boxes, the product of their projections, and the full product, which never leaves the registers. Pairs that
// remain are measured by direct differences. A graph does each product once for both sides.
// Bound by the multiply-add rate on noise, and by selection on trained features.
#pragma once

#include "neighbors/candidates.h"
#include "neighbors/feature_blocks.h"
#include "neighbors/feature_scan.h"
#include "neighbors/first_bounds.h"
#include "neighbors/repeated_rows.h"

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

// Round r pairs block b with block b ^ r. The pairs of a round share no block, so threads need no locks.
template <class T>
void search_feature_graph(const CloudSearch<T>& search, const FeatureBlocks<T>& blocks, bool projection_filters) {
  QueryStates<T> states(search, blocks.size);
  states.reset(0, blocks.size, search.sq_radius);
  parallel_workers(search.by_index ? 0 : blocks.count, [&](TaskQueue& tasks) {
    FirstBounds<T> bounds(blocks, blocks, search.wanted());
    const int64_t run = std::min(bounds.blocks_wanted(search.wanted()), blocks.count);
    for (int64_t block; tasks.pop(block);) {
      const int64_t first = std::min(block / run * run, blocks.count - run);
      states.narrow(block * kBlock, std::min<int64_t>(kBlock, blocks.size - block * kBlock),
                    bounds.of(block, [&](int64_t i) { return first + i; }));
    }
  });
  Buffer<T> widest(blocks.count, kInfinity<T>);
  std::vector<int32_t> firsts;
  int64_t rounds = 1;
  while (rounds < blocks.count) rounds *= 2;
  for (int64_t round = 0; round < rounds; ++round) {
    firsts.clear();
    for (int64_t a = 0; a < blocks.count; ++a) {
      const int64_t b = a ^ round;
      if (b < a || b >= blocks.count) continue;
      if (blocks.sq_gap(blocks.boxes[a], blocks.boxes[b]) / 2 <= std::max(widest[a], widest[b])) firsts.push_back(a);
    }
    parallel_workers(firsts.size(), [&](TaskQueue& tasks) {
      BlockMatcher<T> matcher(search, blocks, blocks, states, projection_filters);
      for (int64_t task; tasks.pop(task);) {
        const int64_t a = firsts[task], b = a ^ round;
        matcher.match(a, b, a * kBlock, true);
        widest[a] = states.widest_reach(a * kBlock), widest[b] = states.widest_reach(b * kBlock);
      }
    });
  }
  parallel_ranges(blocks.size, 8 * search.k, [&](int64_t begin, int64_t end) {
    Selector<T> selector(search);
    for (int64_t i = begin; i < end; ++i) selector.write_row(blocks.rows[i], states.candidates[i]);
  });
}

// Each block of queries visits the blocks of points, nearest first.
template <class T>
void search_feature_blocks(const CloudSearch<T>& search, const FeatureBlocks<T>& queries,
                           const FeatureBlocks<T>& points, bool projection_filters) {
  parallel_workers(queries.count, [&](TaskQueue& tasks) {
    QueryStates<T> states(search, kBlock);
    BlockMatcher<T> matcher(search, queries, points, states, projection_filters);
    FirstBounds<T> bounds(queries, points, search.wanted());
    std::vector<std::pair<T, int32_t>> order(points.count);
    for (int64_t block; tasks.pop(block);) {
      const int64_t members = std::min<int64_t>(kBlock, queries.size - block * kBlock);
      states.reset(0, members, search.sq_radius);
      for (int64_t b = 0; b < points.count; ++b) order[b] = {points.sq_gap(queries.boxes[block], points.boxes[b]), b};
      std::sort(order.begin(), order.end());
      if (!search.by_index) states.narrow(0, members, bounds.of(block, [&](int64_t i) { return order[i].second; }));
      for (const auto& [sq_gap, b] : order) {
        if (sq_gap / 2 > states.widest_reach(0)) break;
        matcher.match(block, b, 0, false);
      }
      for (int64_t i = 0; i < members; ++i)
        matcher.selector.write_row(queries.rows[block * kBlock + i], states.candidates[i]);
    }
  });
}

template <class T>
void search_features(const CloudSearch<T>& search) {
  enum Method { kFilter = 1, kScan };
  // The filters' set-up costs about 128 scans, and their selection grows with k. From benchmarks/bench_neighbors.py.
  const bool scan_pays =
      search.query_count <= 128 || search.point_count * (search.channels + 16) <= 4000 * (search.wanted() + 4);
  if (setting("cpu_features", scan_pays ? kScan : kFilter) == kScan) return scan_features(search);

  RepeatedRows<T> points(search.points, search.point_count, search.channels, search.wanted());
  std::vector<int32_t> query_rows;
  for (int64_t i = 0; i < search.query_count && !search.is_graph; ++i) {
    if (all_finite(search.query(i), search.channels)) query_rows.push_back(i);
  }
  const int64_t answered = search.is_graph ? points.kept.size() + points.surplus.size() : query_rows.size();
  if (answered < search.query_count || points.kept.empty()) search.pad_rows(0, search.query_count);
  if (points.kept.empty()) return;

  const FeatureFrame<T> frame(search.points, points.kept, search.channels);
  const FeatureBlocks<T> blocks(search.points, std::move(points.kept), frame);
  if (!search.is_graph) {
    const FeatureBlocks<T> queries(search.queries, std::move(query_rows), frame);
    return search_feature_blocks(search, queries, blocks, frame.projection_filters);
  }
  search_feature_graph(search, blocks, frame.projection_filters);
  for (const auto [row, twin] : points.surplus) {
    std::copy_n(search.index + twin * search.k, search.k, search.index + row * search.k);
    std::copy_n(search.sq_dist + twin * search.k, search.k, search.sq_dist + row * search.k);
  }
}

}  // namespace TOOTHOPS_ISA
}  // namespace toothops
