// One thread a cloud. Points sit in spatial buckets under a wide tree, and each node knows its farthest point. A new
// sample enters only the boxes that are nearer to it than that point is to the earlier samples.
// Bound by the latency of one walk down and up the tree for each sample.
#include "common/spatial_tree.h"
#include "common/threads.h"
#include "common/value_checks.h"
#include "fps/fps.h"

namespace toothops {
namespace {

constexpr int kBucket = 64, kFanout = 32;
constexpr int kFewSamples = 24;  // so many passes over the cloud cost less than sorting it

template <class T>
class Sampler {
 public:
  void sample(const T* points, int64_t length, int64_t channels, int64_t start, int64_t count, int64_t* out) {
    channels_ = channels;
    tree_.build(points, length, channels, count > kFewSamples ? kBucket : tree_.kUnsorted);
    count = std::min(count, tree_.size);
    if (count == 0) return;
    fill_buckets(points, length);
    fill_levels();
    int64_t chosen = start >= 0 && all_finite(points + start * channels, channels) ? start : tree_.nodes[0].least_index;
    for (int64_t step = 0; step < count; ++step) {
      out[step] = chosen;
      if (step + 1 == count) break;
      sample_ = points + chosen * channels;
      const int64_t slot = slot_of_[chosen];
      distances_[slot] = kUnavailable;
      chosen = update_group(levels_used_ - 1, 0, slot / kBucket).index;
    }
  }

 private:
  using Node = typename SpatialTree<T>::Node;
  static constexpr T kUnavailable = -1;
  static constexpr int kWidth = kLanes<T>;

  struct Farthest {
    T distance;
    Int<T> index;
  };

  struct Group {
    T low[3][kFanout], high[3][kFanout];
    T distance[kFanout];
    Int<T> index[kFanout];
  };

  template <int kCount>
  static TOOTHOPS_INLINE Farthest farthest_of(const T* distances, const Int<T>* indices) {
    Vec<T> most = load(distances);
    TOOTHOPS_UNROLL for (int i = kWidth; i < kCount; i += kWidth) most = greater(most, load(distances + i));
    const T distance = lane_max(most);
    Ints<T> first = splat<Int<T>>(INT32_MAX);
    TOOTHOPS_UNROLL for (int i = 0; i < kCount; i += kWidth) {
      first = load(distances + i) == distance ? lesser(first, load(indices + i)) : first;
    }
    return {distance, lane_min(first)};
  }

  TOOTHOPS_INLINE Farthest update_bucket(int64_t bucket) {
    const T* at = &coordinates_[bucket * channels_ * kBucket];
    T* distances = &distances_[bucket * kBucket];
    const Vec<T> x = splat(sample_[0]), y = splat(sample_[1]), z = splat(sample_[2]);
    if (channels_ == 3) {
      TOOTHOPS_UNROLL for (int i = 0; i < kBucket; i += kWidth) {
        const Vec<T> distance =
            squared_length(load(at + i) - x, load(at + kBucket + i) - y, load(at + 2 * kBucket + i) - z);
        store(distances + i, lesser(distance, load(distances + i)));
      }
    } else {
      for (int i = 0; i < kBucket; i += kWidth) {
        Vec<T> distance{};
        for (int64_t c = 0; c < channels_; ++c) {
          const Vec<T> difference = load(at + c * kBucket + i) - sample_[c];
          distance += difference * difference;
        }
        store(distances + i, lesser(distance, load(distances + i)));
      }
    }
    return farthest_of<kBucket>(distances, &indices_[bucket * kBucket]);
  }

  // The path to `own_bucket` is always taken: it has lost a point, even if no distance changes.
  Farthest update_group(int level, int64_t at, int64_t own_bucket) {
    Group& group = levels_[level][at];
    const uint64_t own = (own_bucket >> level * __builtin_ctz(kFanout)) - at * kFanout;
    uint32_t reached = own < kFanout ? 1u << own : 0;
    TOOTHOPS_UNROLL for (int i = 0; i < kFanout; i += kWidth) {
      const auto along = [&](int axis) {
        return gap(splat(sample_[axis]), load(group.low[axis] + i), load(group.high[axis] + i));
      };
      reached |= lanes_less(squared_length(along(0), along(1), along(2)), load(group.distance + i)) << i;
    }
    for (; reached; reached &= reached - 1) {
      const int child = __builtin_ctz(reached);
      const int64_t below = at * kFanout + child;
      const Farthest farthest = level == 0 ? update_bucket(below) : update_group(level - 1, below, own_bucket);
      group.distance[child] = farthest.distance;
      group.index[child] = farthest.index;
    }
    return farthest_of<kFanout>(group.distance, group.index);
  }

  void fill_buckets(const T* points, int64_t length) {
    buckets_.clear();
    collect_leaves(0);
    const int64_t slots = buckets_.size() * kBucket;
    coordinates_.assign(slots * channels_, 0);
    distances_.assign(slots, kUnavailable);
    indices_.assign(slots, 0);
    slot_of_.reserve(length);
    for (size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
      const int32_t begin = buckets_[bucket].begin, count = buckets_[bucket].end - begin;
      T* to = &coordinates_[bucket * channels_ * kBucket];
      for (int axis = 0; axis < 3; ++axis) std::copy_n(&tree_.coordinates[axis][begin], count, to + axis * kBucket);
      std::fill_n(&distances_[bucket * kBucket], count, kInfinity<T>);
      for (int i = 0; i < count; ++i) {
        const int64_t index = indices_[bucket * kBucket + i] = tree_.index[begin + i];
        slot_of_[index] = bucket * kBucket + i;
        for (int64_t c = 3; c < channels_; ++c) to[c * kBucket + i] = points[index * channels_ + c];
      }
    }
  }

  // Neighbouring leaves share a bucket where they fit. An unsorted cloud is one leaf, in index order, and is cut up.
  void collect_leaves(int32_t at) {
    const Node& node = tree_.nodes[at];
    if (node.children) {
      collect_leaves(node.children);
      collect_leaves(node.children + 1);
    } else if (!buckets_.empty() && node.end - buckets_.back().begin <= kBucket) {
      absorb(buckets_.back(), node);
    } else if (node.end - node.begin > kBucket) {
      for (int64_t begin = node.begin; begin < node.end; begin += kBucket) {
        buckets_.push_back(
            {node.box, tree_.index[begin], int32_t(begin), int32_t(std::min<int64_t>(begin + kBucket, node.end)), 0});
      }
    } else {
      buckets_.push_back(node);
    }
  }

  void fill_levels() {
    int64_t count = buckets_.size();
    levels_used_ = 0;
    do {
      const int64_t groups = divide_up(count, kFanout);
      Group* level = levels_[levels_used_++].assign(groups, Group{});
      for (int64_t i = 0; i < groups * kFanout; ++i) level[i / kFanout].distance[i % kFanout] = kUnavailable;
      for (int64_t i = 0; i < count; ++i) {
        Group& group = level[i / kFanout];
        const Node node = buckets_[i];
        const int child = i % kFanout;
        for (int axis = 0; axis < 3; ++axis) {
          group.low[axis][child] = node.box.low[axis];
          group.high[axis][child] = node.box.high[axis];
        }
        group.distance[child] = kInfinity<T>;
        group.index[child] = node.least_index;
        if (child == 0) buckets_[i / kFanout] = node;
        absorb(buckets_[i / kFanout], node);
      }
      count = groups;
    } while (count > 1);
  }

  static void absorb(Node& node, const Node& next) {
    node.box.include(next.box.low, next.box.high);
    node.least_index = std::min(node.least_index, next.least_index);
    node.end = next.end;
  }

  SpatialTree<T> tree_;
  std::vector<Node> buckets_;
  Buffer<T> coordinates_, distances_;  // per bucket: (channels, kBucket) and (kBucket)
  Buffer<Int<T>> indices_;
  Buffer<int64_t> slot_of_;
  Buffer<Group> levels_[7];  // 32^7 buckets are more than any cloud has
  int levels_used_;
  int64_t channels_;
  const T* sample_;
};

}  // namespace

template <class T>
template <Isa>
void FarthestPoints<T>::cpu() const {
  parallel_workers(batch, [&](TaskQueue& clouds) {
    Sampler<T> sampler;
    for (int64_t cloud; clouds.pop(cloud);) {
      const int64_t length = checked_length("farthest_point_sample: lengths", lengths, cloud, point_count);
      const int64_t first = start && length > 0 ? start[cloud] : kPadding;
      if (start && length > 0 && (first < 0 || first >= length)) {
        refuse("farthest_point_sample: start", 0, length - 1, first);
      }
      std::fill_n(index + cloud * count, count, kPadding);
      sampler.sample(points + cloud * point_count * channels, length, channels, first, count, index + cloud * count);
    }
  });
}

TOOTHOPS_INSTANTIATE_CPU(FarthestPoints);

}  // namespace toothops
