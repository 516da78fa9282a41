// The 3-D search of one cloud: chooses the algorithm, builds the trees, and shares out the queries.
#pragma once

#include "common/threads.h"
#include "neighbors/packet_search.h"
#include "neighbors/single_search.h"

namespace toothops {
inline namespace TOOTHOPS_ISA {

template <class T>
class SpatialSearch {
 public:
  void run(const CloudSearch<T>& search) {
    const Method method = choose(search);
    build_trees(search, method);
    if (points_.size == 0) return search.pad_rows(0, search.query_count);
    const int64_t step = std::clamp<int64_t>(4096 / search.wanted() / 16 * 16, method == kPackets ? 16 : 2, 256);
    const int64_t tasks_a_slice = divide_up(slice_size_, step);
    parallel_workers(slice_count_ * tasks_a_slice, [&](TaskQueue& tasks) {
      const auto answer = [&](auto&& searcher) {
        for (int64_t task; tasks.pop(task);) {
          const SpatialTree<T>& queries = search.is_graph ? points_ : slices_[task / tasks_a_slice];
          const int64_t begin = task % tasks_a_slice * step, end = std::min(begin + step, queries.size);
          searcher.run(queries, begin, end);
        }
      };
      if constexpr (std::is_same_v<T, float>) {
        if (method == kPackets) return answer(PacketSearch(search, points_));
      }
      answer(SingleSearch<T>(search, points_, method == kScan ? points_ : in_order_));
    });
  }

 private:
  enum Method { kPackets = 1, kSingles, kScan };

  // The switch-over points come from benchmarks/bench_neighbors.py.
  static Method choose(const CloudSearch<T>& search) {
    const int64_t k = search.wanted(), queries = search.query_count, points = search.point_count;
    const bool packets_can = std::is_same_v<T, float> && !search.by_index && k <= 256;
    const bool packets_pay = k <= (search.sq_radius < kInfinity<T> ? 32 : 64) && queries * (k + 8) >= points;
    const bool scan_pays = queries <= 24 || (search.by_index ? points <= 1500 : points <= 3 * k);
    const int method = setting("cpu_spatial", packets_can && packets_pay && queries > 24 ? kPackets
                                              : scan_pays                                ? kScan
                                                                                         : kSingles);
    return method == kPackets && packets_can ? kPackets : method == kScan ? kScan : kSingles;
  }

  // Queries are put in spatial order too, in slices that stay in cache and can be sorted side by side. The more
  // queries a slice has for each point, the fewer leaves a packet spans.
  static int64_t slice_size(int64_t queries, int64_t points) {
    const int64_t least = std::max<int64_t>(points, 1 << 15),
                  most = std::max(least, std::min<int64_t>(8 * points, 1 << 17));
    const int64_t side_by_side = std::min<int64_t>(thread_count(), divide_up(queries, least));
    return divide_up(queries, std::max(divide_up(queries, most), side_by_side));
  }

  void build_trees(const CloudSearch<T>& search, Method method) {
    constexpr int64_t kUnsorted = SpatialTree<T>::kUnsorted;
    const int64_t leaf_size = method == kPackets ? PacketSearch::kLeafSize
                              : method == kScan  ? kUnsorted
                                                 : SingleSearch<T>::kLeafSize;
    slice_size_ = slice_size(search.query_count, search.point_count);
    slice_count_ = divide_up(search.query_count, slice_size_);
    if (!search.is_graph && slices_.size() < size_t(slice_count_)) slices_.resize(slice_count_);
    const auto build = [&](int64_t task) {
      if (task == 0) {
        points_.build(search.points, search.point_count, 3, leaf_size);
        if (search.is_graph && points_.size < search.point_count) search.pad_rows(0, search.query_count);
      } else if (task == 1) {
        if (search.by_index && method != kScan) in_order_.build(search.points, search.point_count, 3, kUnsorted);
      } else {
        const int64_t begin = (task - 2) * slice_size_, count = std::min(slice_size_, search.query_count - begin);
        slices_[task - 2].build(search.queries, count, 3, method == kScan ? kUnsorted : 32, begin);
        if (slices_[task - 2].size < count) search.pad_rows(begin, begin + count);
      }
    };
    const int64_t builds = 2 + (search.is_graph ? 0 : slice_count_);
    if (search.point_count + search.query_count > 2048) return parallel_tasks(builds, build);
    for (int64_t task = 0; task < builds; ++task) build(task);
  }

  SpatialTree<T> points_, in_order_;
  std::vector<SpatialTree<T>> slices_;
  int64_t slice_size_, slice_count_;
};

}  // namespace TOOTHOPS_ISA
}  // namespace toothops
