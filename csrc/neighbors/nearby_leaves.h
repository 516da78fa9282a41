// The leaves that the balls of a few neighbouring queries can reach. One walk finds them, and each query then tests
// their boxes in vectors, without the branches of a walk of its own.
#pragma once

#include "common/spatial_tree.h"

namespace toothops {
inline namespace TOOTHOPS_ISA {

template <class T>
class NearbyLeaves {
 public:
  using Node = typename SpatialTree<T>::Node;
  static constexpr int kQueries = 16, kMost = 64;

  NearbyLeaves(const SpatialTree<T>& tree, T sq_radius) : tree_(tree), sq_radius_(sq_radius) {}

  // For positions [begin, end) of the queries' order. Returns false if the leaves are too many to list.
  bool collect(const SpatialTree<T>& queries, int64_t begin, int64_t end) {
    around_ = {};
    for (int64_t i = begin; i < end; ++i) {
      const T at[3] = {queries.coordinates[0][i], queries.coordinates[1][i], queries.coordinates[2][i]};
      around_.include(at, at);
    }
    count_ = 0;
    return descend(tree_.nodes[0]);
  }

  // Bit i is set if the ball about `at` reaches leaf(i).
  uint64_t reached(const T* at) const {
    uint64_t bits = 0;
    for (int i = 0; i < count_; i += kLanes<T>) {
      const auto along = [&](int axis) { return gap(splat(at[axis]), load(low_[axis] + i), load(high_[axis] + i)); };
      const unsigned inside = lanes_less(squared_length(along(0), along(1), along(2)), splat(sq_radius_));
      bits |= uint64_t{inside & first_lanes<T>(count_ - i)} << i;
    }
    return bits;
  }

  const Node& leaf(int at) const { return *leaves_[at]; }

 private:
  bool descend(const Node& node) {
    const auto along = [&](int axis) {
      return greater(greater(node.box.low[axis] - around_.high[axis], around_.low[axis] - node.box.high[axis]), T());
    };
    if (!(squared_length(along(0), along(1), along(2)) < sq_radius_)) return true;
    if (node.children) return descend(tree_.nodes[node.children]) && descend(tree_.nodes[node.children + 1]);
    if (count_ == kMost) return false;
    for (int axis = 0; axis < 3; ++axis)
      low_[axis][count_] = node.box.low[axis], high_[axis][count_] = node.box.high[axis];
    leaves_[count_++] = &node;
    return true;
  }

  const SpatialTree<T>& tree_;
  const T sq_radius_;
  typename SpatialTree<T>::Box around_;
  T low_[3][kMost] = {}, high_[3][kMost] = {};
  const Node* leaves_[kMost];
  int count_ = 0;
};

}  // namespace TOOTHOPS_ISA
}  // namespace toothops
