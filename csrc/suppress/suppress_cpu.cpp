// One thread a cloud. Each kept centre walks the tree and strikes out its ball, with lanes across a leaf. Kept centres
// are a radius apart, so in 3-D few balls hold any one centre. Bound by the sort of the scores.
#include "common/spatial_tree.h"
#include "common/threads.h"
#include "suppress/suppress.h"

namespace toothops {
namespace {

constexpr int kLeafSize = 128, kFewCenters = 1024;  // so few are scanned sooner than a tree is built

template <class T>
class Suppressor {
 public:
  Suppressor(int64_t channels, T sq_radius) : channels_(channels), sq_radius_(sq_radius) {}

  void run(const T* centers, const T* scores, int64_t count, bool* keep) {
    centers_ = centers;
    tree_.build(centers, count, channels_, count > kFewCenters ? kLeafSize : tree_.kUnsorted);
    order_.clear();
    for (int64_t slot = 0; slot < tree_.size; ++slot) {
      const int32_t index = tree_.index[slot];
      if (!std::isnan(scores[index])) order_.emplace_back(-scores[index], index);
    }
    std::sort(order_.begin(), order_.end());
    std::fill_n(keep, count, false);
    struck_.assign(count, false);
    for (const auto& [_, index] : order_) {
      if (struck_[index]) continue;
      keep[index] = true;
      strike_ball(centers + index * channels_, tree_.nodes[0]);
    }
  }

 private:
  void strike_ball(const T* at, const typename SpatialTree<T>::Node& node) {
    const auto along = [&](int axis) { return gap(at[axis], node.box.low[axis], node.box.high[axis]); };
    if (!(squared_length(along(0), along(1), along(2)) < sq_radius_)) return;
    if (node.children) {
      strike_ball(at, tree_.nodes[node.children]);
      return strike_ball(at, tree_.nodes[node.children + 1]);
    }
    for (int64_t first = node.begin; first < node.end; first += kLanes<T>) {
      const auto offset = [&](int axis) { return load(&tree_.coordinates[axis][first]) - at[axis]; };
      const Vec<T> distances = squared_length(offset(0), offset(1), offset(2));
      unsigned lanes = lanes_less(distances, splat(sq_radius_)) & first_lanes<T>(node.end - first);
      for (; lanes; lanes &= lanes - 1) {
        const int64_t index = tree_.index[first + __builtin_ctz(lanes)];
        T distance = distances[__builtin_ctz(lanes)];
        for (int64_t c = 3; c < channels_; ++c) {
          const T difference = centers_[index * channels_ + c] - at[c];
          distance += difference * difference;
        }
        struck_[index] |= distance < sq_radius_;
      }
    }
  }

  const int64_t channels_;
  const T sq_radius_;
  const T* centers_;
  SpatialTree<T> tree_;
  std::vector<std::pair<T, int32_t>> order_;
  Buffer<bool> struck_;
};

}  // namespace

template <class T>
template <Isa>
void Suppression<T>::cpu() const {
  parallel_ranges(batch, 128 * count, [&](int64_t begin, int64_t end) {
    Suppressor<T> suppressor(channels, sq_radius);
    for (int64_t cloud = begin; cloud < end; ++cloud) {
      suppressor.run(centers + cloud * count * channels, scores + cloud * count, count, keep + cloud * count);
    }
  });
}

TOOTHOPS_INSTANTIATE_CPU(Suppression);

}  // namespace toothops
