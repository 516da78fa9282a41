// Search in more than three dimensions: which pairs of blocks meet, in what order and on which thread. A pair whose
// boxes are too far apart is skipped, and a graph matches each pair once for both sides.
// Bound by the multiply-add rate on noise, and by selection on trained features.
#pragma once

#include "neighbors/block_matcher.h"
#include "neighbors/feature_scan.h"
#include "neighbors/first_bounds.h"
#include "neighbors/repeated_rows.h"

namespace toothops {
inline namespace TOOTHOPS_ISA {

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
