// 3-D search for one query at a time, with vectors across the points of a leaf. It serves large k, balls and float64.
// Bound by branch misses when few points qualify, and by the final sort when many do.
#pragma once

#include "common/spatial_tree.h"
#include "neighbors/candidates.h"
#include "neighbors/nearby_leaves.h"

namespace toothops {
inline namespace TOOTHOPS_ISA {

template <class T>
class SingleSearch {
 public:
  static constexpr int kLeafSize = 96;

  // `in_order` is the cloud as one unsorted leaf. Searches by index need it; it may be `tree` itself.
  SingleSearch(const CloudSearch<T>& search, const SpatialTree<T>& tree, const SpatialTree<T>& in_order)
      : search_(search),
        tree_(tree),
        in_order_(in_order),
        k_(search.wanted()),
        selector_(search),
        ranks_(full() + kStep),
        indices_(full() + kStep),
        stack_(tree.depth + 1),
        nearby_(tree, search.sq_radius) {}

  // Answers the queries at positions [begin, end) of their spatial order.
  void run(const SpatialTree<T>& queries, int64_t begin, int64_t end) {
    const bool balls = search_.sq_radius < kInfinity<T> && tree_.nodes.size() > 1;
    for (int64_t first = begin, last; first < end; first = last) {
      last = std::min(first + nearby_.kQueries, end);
      listed_ = balls && nearby_.collect(queries, first, last);
      for (int64_t at = first; at < last; ++at) answer(queries.index[at]);
    }
  }

 private:
  void answer(int64_t query) {
    std::copy_n(search_.query(query), 3, at_);
    search_.prefetch_row(query);
    Candidates<T> found{ranks_.data(), indices_.data()};
    if (!search_.by_index) {
      search_tree<false>(found);
    } else if (!scan_in_order(found)) {
      search_tree<true>(found);
    }
    if (search_.by_index && found.size >= k_)
      expected_scan_ = std::min<double>(found.bound, tree_.size) * k_ / found.size;
    if (search_.by_index && found.size < k_) expected_scan_ = tree_.size;
    selector_.write_row(query, found);
  }

  using Node = typename SpatialTree<T>::Node;
  static constexpr int kStep = 128;  // points scanned between looks at the count
  static_assert(kLeafSize <= kStep);

  struct Pending {
    const Node* node;
    T sq_gap;
  };

  int64_t full() const { return 2 * k_ + (search_.by_index ? 512 : 32); }

  // A ball that holds much of the cloud has its first k points early on. The last query says whether that is likely.
  bool scan_in_order(Candidates<T>& found) {
    const double affordable = 1000 + std::sqrt(8.0 * tree_.size * k_);  // where scanning costs as much as the walk
    const bool only_way = &tree_ == &in_order_;
    if (!only_way && expected_scan_ > affordable) return false;
    const int64_t limit = only_way ? tree_.size : std::min<double>(tree_.size, 2 * affordable);
    int64_t begin = 0;
    for (; begin < limit && found.size < k_; begin += kStep) {
      scan<true>(in_order_, begin, std::min(begin + kStep, tree_.size), found);
    }
    if (found.size < k_ && begin < tree_.size) return found.size = 0, false;
    if (found.size >= k_) found.size = k_, found.bound = found.rank[k_ - 1];
    return true;
  }

  // Only a walk can prune by rank, which pays when the ball holds far more than k points.
  template <bool kByIndex>
  void search_tree(Candidates<T>& found) {
    uint64_t reached = listed_ ? nearby_.reached(at_) : 0;
    if (!listed_ || __builtin_popcountll(reached) > 12 + k_ / 4) return walk<kByIndex>(found);
    for (; reached; reached &= reached - 1) {
      const Node& leaf = nearby_.leaf(__builtin_ctzll(reached));
      scan<kByIndex>(tree_, leaf.begin, leaf.end, found);
      if (found.size >= full()) selector_.cut(found);
    }
  }

  template <bool kByIndex>
  void walk(Candidates<T>& found) {
    const Node* nodes = tree_.nodes.data();
    const T sq_radius = search_.sq_radius;
    const auto rank_of = [](const Pending& next) { return kByIndex ? T(next.node->least_index) : next.sq_gap; };
    const auto worthwhile = [&](const Pending& next) {
      return (next.sq_gap < sq_radius) & found.could_take(rank_of(next), next.node->least_index);
    };
    // Without a radius, an early cut gives the first bound to prune with.
    int64_t limit = sq_radius < kInfinity<T> ? full() : k_ + 1;
    Pending* top = stack_.data();
    for (*top++ = {nodes, 0}; top > stack_.data();) {
      const Pending next = *--top;
      if (!worthwhile(next)) continue;
      if (const Node* left = nodes + next.node->children; left != nodes) {
        const Pending both[2] = {{left, sq_gap(left)}, {left + 1, sq_gap(left + 1)}};
        const T ranks[2] = {rank_of(both[0]), rank_of(both[1])};
        const bool sooner =
            (ranks[1] < ranks[0]) | ((ranks[1] == ranks[0]) & (left[1].least_index < left[0].least_index));
        *top = both[!sooner], top += worthwhile(both[!sooner]);
        *top = both[sooner], top += worthwhile(both[sooner]);
        continue;
      }
      for (int64_t begin = next.node->begin, end = next.node->end; begin < end; begin += kStep) {
        scan<kByIndex>(tree_, begin, std::min(begin + kStep, end), found);
        if (found.size >= limit) selector_.cut(found), limit = full();
      }
    }
  }

  TOOTHOPS_INLINE T sq_gap(const Node* node) const {
    typedef T Axes __attribute__((vector_size(4 * sizeof(T))));  // the fourth lane reads on, and is ignored
    Axes at, low, high;
    std::memcpy(&at, at_, sizeof at), std::memcpy(&low, node->box.low, sizeof at);
    std::memcpy(&high, reinterpret_cast<const char*>(node) + sizeof node->box.low, sizeof at);
    const Axes gaps = gap(at, low, high);
    return squared_length(gaps[0], gaps[1], gaps[2]);
  }

  template <bool kByIndex>
  TOOTHOPS_INLINE void scan(const SpatialTree<T>& tree, int64_t begin, int64_t end, Candidates<T>& found) const {
    const T *xs = tree.coordinates[0].data(), *ys = tree.coordinates[1].data(), *zs = tree.coordinates[2].data();
    const int32_t* indices = tree.index.data();
    const Vec<T> x = splat(at_[0]), y = splat(at_[1]), z = splat(at_[2]), sq_radius = splat(search_.sq_radius);
    Candidates<T> local = found;
    for (int64_t i = begin; i < end; i += kLanes<T>) {
      const Vec<T> distance = squared_length(load(xs + i) - x, load(ys + i) - y, load(zs + i) - z);
      const Ints<T> index = load_ints<T>(indices + i);
      const Vec<T> rank = kByIndex ? __builtin_convertvector(index, Vec<T>) : distance;
      const unsigned wanted = lanes_less(distance, sq_radius) & lanes_at_most(rank, splat(local.bound));
      local.append(rank, index, wanted & first_lanes<T>(end - i));
    }
    found.size = local.size;
  }

  const CloudSearch<T>& search_;
  const SpatialTree<T>&tree_, &in_order_;
  const int64_t k_;
  Selector<T> selector_;
  Buffer<T> ranks_;
  Buffer<Int<T>> indices_;
  Buffer<Pending> stack_;
  NearbyLeaves<T> nearby_;
  bool listed_ = false;
  T at_[4] = {};
  double expected_scan_ = 0;
};

}  // namespace TOOTHOPS_ISA
}  // namespace toothops
