// 3-D search in float32 for small k. Each lane is a query, and a packet of neighbouring queries walks the tree
// together, nearest box first. Their sorted lists take candidates through min/max networks, which bound the speed.
#pragma once

#include <vector>

#include "common/spatial_tree.h"
#include "neighbors/cloud_search.h"

namespace toothops {
inline namespace TOOTHOPS_ISA {

class PacketSearch {
 public:
  static constexpr int kLeafSize = 24, kQueries = kLanes<float>;

  PacketSearch(const CloudSearch<float>& search, const SpatialTree<float>& tree)
      : search_(search), tree_(tree), k_(search.wanted()), blocks_((k_ + 3) / 4), best_(blocks_) {}

  // Answers the queries at positions [begin, end) of their spatial order.
  void run(const SpatialTree<float>& queries, int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; at += kQueries) answer(queries, at, std::min<int64_t>(kQueries, end - at));
  }

 private:
  void answer(const SpatialTree<float>& queries, int64_t first, int count) {
    for (int axis = 0; axis < 3; ++axis) {
      const float* from = &queries.coordinates[axis][first];
      at_[axis] = lane_numbers<float>() < count ? load(from) : splat(*from);
    }
    for (int lane = 0; lane < count; ++lane) search_.prefetch_row(queries.index[first + lane]);
    const Keys outside = pack(splat(search_.sq_radius), 0);
    const Keys beyond = pack(lesser(first_bound(), splat(search_.sq_radius)), 0);
    std::fill_n(best_.data(), blocks_, Block{{beyond, beyond, beyond, beyond}});
    read_bounds();
    walk();
    while (waiting_ % 4) pending_[waiting_++] = outside;
    merge_pending();
    for (int lane = 0; lane < count; ++lane) write_row(queries.index[first + lane], lane, outside);
  }

  using V = Vec<float>;
  using Words = Vec<uint64_t>;
  using Node = SpatialTree<float>::Node;

  // A distance's bits above an index order like a double, so that one min or max handles both and breaks ties.
  struct Keys {
    Vec<double> half[2];  // the even lanes, then the odd
  };
  struct Block {
    Keys keys[4];
  };
  static constexpr uint32_t kBias = 1 << 20;  // keeps the doubles normal, in case subnormals are flushed
  static constexpr uint64_t kHigh = ~uint64_t(0) << 32;

  static TOOTHOPS_INLINE Keys pack(V distance, uint32_t index) {
    const Words bits = Words(Vec<uint32_t>(distance) + kBias);
    return {{Vec<double>(bits << 32 | index), Vec<double>((bits & kHigh) | index)}};
  }

  // A distance that k points are strictly within: k groups of the points where the last packet began each have one.
  // With it, the walk queues few of the boxes that it passes on its first way down.
  V first_bound() const {
    constexpr int kSampled = 24;
    if (k_ > 8 || tree_.size < kSampled) return splat(kInfinity<float>);
    const int64_t first = std::clamp<int64_t>(last_start_ - kSampled / 2, 0, tree_.size - kSampled);
    V bound{};
    for (int64_t group = first; group < first + k_; ++group) {
      V least = splat(kInfinity<float>);
      for (int64_t i = group; i < first + kSampled; i += k_) {
        const auto offset = [&](int axis) { return at_[axis] - tree_.coordinates[axis][i]; };
        least = lesser(least, squared_length(offset(0), offset(1), offset(2)));
      }
      bound = greater(bound, least);
    }
    return bound * 1.001f + std::numeric_limits<float>::min();
  }

  const Keys& slot(int64_t at) const { return best_[at / 4].keys[at % 4]; }

  TOOTHOPS_INLINE void read_bounds() {
    const Words even = Words(slot(k_ - 1).half[0]), odd = Words(slot(k_ - 1).half[1]);
    bound_ = V(Vec<uint32_t>(even >> 32 | (odd & kHigh)) - kBias);
    bound_index_ = Ints<float>((even & ~kHigh) | odd << 32);
  }

  // The least distance to the box among the queries that it can still help, above the node's lowest index.
  // With that as the order, ties are met lowest index first, and later ones are skipped.
  static constexpr uint64_t kUseless = ~uint64_t(0);
  TOOTHOPS_INLINE uint64_t priority(const Node& node) const {
    const auto along = [&](int axis) { return gap(at_[axis], splat(node.box.low[axis]), splat(node.box.high[axis])); };
    const Ints<float> sq_gap = Ints<float>(squared_length(along(0), along(1), along(2)));
    const Ints<float> helps = sq_gap + (node.least_index < bound_index_) < Ints<float>(bound_);
    const uint32_t least = lane_min(Vec<uint32_t>(sq_gap | ~helps));
    return least == UINT32_MAX ? kUseless : uint64_t(least) << 32 | node.least_index;
  }

  struct Pending {
    uint64_t priority;
    const Node* node;
    bool operator<(const Pending& other) const { return priority > other.priority; }
  };

  void walk() {
    const Node* nodes = tree_.nodes.data();
    queue_.clear();
    bool started = false;
    for (const Node* node = nodes; node;) {
      Pending nearer = {kUseless, nullptr};
      if (node->children) {
        const Node* left = nodes + node->children;
        const Pending both[2] = {{priority(left[0]), left}, {priority(left[1]), left + 1}};
        const bool second = both[0] < both[1];
        nearer = both[second];
        push(both[!second]);
      } else {
        if (!std::exchange(started, true)) last_start_ = node->begin + (node->end - node->begin) / 2;
        scan(*node);
      }
      if (nearer.priority != kUseless && (queue_.empty() || nearer.priority >> 32 <= queue_.front().priority >> 32)) {
        node = nearer.node;
      } else {
        push(nearer);
        node = pop();
      }
    }
  }

  TOOTHOPS_INLINE void push(Pending next) {
    if (next.priority == kUseless) return;
    queue_.push_back(next);
    std::push_heap(queue_.begin(), queue_.end());
  }

  TOOTHOPS_INLINE const Node* pop() {
    const uint32_t widest = bit_cast<uint32_t>(lane_max(bound_));
    while (!queue_.empty() && queue_.front().priority >> 32 <= widest) {
      const Node* node = queue_.front().node;
      std::pop_heap(queue_.begin(), queue_.end());
      queue_.pop_back();
      if (priority(*node) != kUseless) return node;
    }
    return nullptr;
  }

  TOOTHOPS_INLINE void scan(const Node& leaf) {
    const float *xs = tree_.coordinates[0].data(), *ys = tree_.coordinates[1].data(), *zs = tree_.coordinates[2].data();
    const int32_t* indices = tree_.index.data();
    const V x = at_[0], y = at_[1], z = at_[2], bound = bound_;
    int waiting = waiting_;
    for (int32_t i = leaf.begin, end = leaf.end; i < end; ++i) {
      const V distance = squared_length(x - xs[i], y - ys[i], z - zs[i]);
      pending_[waiting] = pack(distance, indices[i]);
      waiting += lanes_at_most(distance, bound) != 0;
    }
    waiting_ = waiting;
    if (waiting >= 4) merge_pending();
  }

  static TOOTHOPS_INLINE void order(Vec<double>& low, Vec<double>& high) {
    const Vec<double> least = lesser(low, high);
    high = greater(low, high);
    low = least;
  }

  // Four candidates at a time: sort them, then merge them through the list, four slots at a time.
  void merge_pending() {
    const int whole = waiting_ & ~3;
    Block* const best = best_.data();
    for (int first = 0; first < whole; first += 4) {
      Vec<double> carried[2][4];
      TOOTHOPS_UNROLL for (int h = 0; h < 2; ++h) {
        Vec<double>* c = carried[h];
        TOOTHOPS_UNROLL for (int i = 0; i < 4; ++i) c[i] = pending_[first + i].half[h];
        order(c[0], c[1]), order(c[2], c[3]), order(c[0], c[2]), order(c[1], c[3]), order(c[1], c[2]);
      }
      for (int64_t block = 0, blocks = blocks_; block < blocks; ++block) {
        TOOTHOPS_UNROLL for (int h = 0; h < 2; ++h) {
          Vec<double>*c = carried[h], b[4];
          TOOTHOPS_UNROLL for (int i = 0; i < 4; ++i) b[i] = best[block].keys[i].half[h];
          order(b[0], c[0]), order(b[1], c[1]), order(b[2], c[2]), order(b[3], c[3]);
          order(b[2], c[0]), order(b[3], c[1]);
          order(b[1], b[2]), order(b[3], c[0]), order(c[1], c[2]);
          TOOTHOPS_UNROLL for (int i = 0; i < 4; ++i) best[block].keys[i].half[h] = b[i];
        }
      }
    }
    for (int i = 0; i < 3; ++i) pending_[i] = pending_[whole + i];
    waiting_ -= whole;
    read_bounds();
  }

  void write_row(int64_t query, int lane, const Keys& outside) const {
    const char* column = reinterpret_cast<const char*>(&best_[0].keys[0].half[lane % 2]) + lane / 2 * sizeof(double);
    const auto key = [column](int64_t at) {
      uint64_t bits;
      std::memcpy(&bits, column + at * sizeof(Keys), sizeof bits);
      return bits;
    };
    int64_t found = k_;
    while (found > 0 && key(found - 1) >= Words(outside.half[0])[0]) --found;
    search_.write_row(query, found, [&](int64_t i) -> Neighbor<float> {
      return {static_cast<uint32_t>(key(i)), bit_cast<float>(static_cast<uint32_t>(key(i) >> 32) - kBias)};
    });
  }

  const CloudSearch<float>& search_;
  const SpatialTree<float>& tree_;
  const int64_t k_, blocks_;
  Buffer<Block> best_;
  std::vector<Pending> queue_;
  V at_[3], bound_;
  Ints<float> bound_index_;
  Keys pending_[kLeafSize + 8] = {};
  int waiting_ = 0;
  int64_t last_start_ = 0;
};

}  // namespace TOOTHOPS_ISA
}  // namespace toothops
