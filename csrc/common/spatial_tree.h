// A cloud's finite points in Morton order, under a binary tree of boxes. kNN, ball query and FPS all prune with it.
//
// The order comes from a stable radix sort on a grid over the cloud. A cell that holds more than a leaf is sorted
// again on a grid of its own, so outliers and clusters at any scale cost only further linear passes.
#pragma once

#include <vector>

#include "common/buffer.h"
#include "common/simd.h"

namespace toothops {
inline namespace TOOTHOPS_ISA {

template <class T>
TOOTHOPS_INLINE bool all_finite(const T* point, int64_t channels) {
  if (channels == 3) return (point[0] * 0 + point[1] * 0) + point[2] * 0 == 0;
  Vec<T> zeros{};
  for (int64_t c = 0; c < channels; c += kLanes<T>) zeros += load(point + c, channels - c) * 0;
  return !lane_bits(zeros != 0);
}

// The bits of a 9-bit number, three places apart.
struct SpreadTable {
  uint32_t bits[512] = {};
  constexpr SpreadTable() {
    for (int value = 1; value < 512; ++value) bits[value] = bits[value >> 1] << 3 | (value & 1);
  }
};
inline constexpr SpreadTable kSpread;

template <class T>
class SpatialTree {
 public:
  struct Box {
    T low[3] = {kInfinity<T>, kInfinity<T>, kInfinity<T>};
    T high[3] = {-kInfinity<T>, -kInfinity<T>, -kInfinity<T>};

    TOOTHOPS_INLINE void include(const T* least, const T* most) {
      TOOTHOPS_UNROLL for (int axis = 0; axis < 3; ++axis) {
        low[axis] = lesser(low[axis], least[axis]);
        high[axis] = greater(high[axis], most[axis]);
      }
    }
  };

  struct Node {
    Box box;
    int32_t least_index;  // lets a search skip ties that it cannot win
    int32_t begin, end;
    int32_t children;  // the first of two adjacent nodes, or 0 in a leaf
  };

  static constexpr int64_t kUnsorted = INT32_MAX;  // as a leaf size: one leaf, in index order

  // Boxes cover the first three channels.
  void build(const T* points, int64_t count, int64_t channels, int64_t leaf_size, int32_t first_index = 0) {
    points_ = points, channels_ = channels, leaf_size_ = leaf_size;
    uint64_t* items = items_.reserve(count);
    int64_t finite = 0;
    for (int64_t i = first_index; i < first_index + count; ++i) {
      items[finite] = i;
      finite += all_finite(points + i * channels, channels);
    }
    size = finite;
    for (auto& axis : coordinates) axis.reserve(size);
    index.reserve(size);
    if (size > leaf_size) spare_.reserve(size);
    nodes.clear();
    nodes.reserve(4 * size / leaf_size + 1);
    nodes.emplace_back();
    depth = 0;
    grow(0, 0, size, 1);
  }

  int64_t size = 0;
  int depth = 0;
  Buffer<T> coordinates[3];
  Buffer<int32_t> index;
  std::vector<Node> nodes;  // the root first

 private:
  static constexpr int kDigitBits = 9, kDigits = 1 << kDigitBits;

  // An item is a Morton code above a point's index.
  const T* point_of(uint64_t item) const { return points_ + static_cast<uint32_t>(item) * channels_; }
  uint32_t code(int64_t at) const { return items_[at] >> 32; }

  void grow(int64_t at, int32_t begin, int32_t end, int level) {
    depth = std::max(depth, level);
    if (end - begin <= leaf_size_) return fill_leaf(at, begin, end);
    if (code(begin) == code(end - 1)) {
      const int32_t count = end - begin;
      const bool spread = count <= 256     ? sort<1>(begin, end)
                          : count <= 32768 ? sort<2>(begin, end)
                                           : sort<3>(begin, end);
      // Coincident points stay in index order, and their positions serve as codes.
      for (int32_t i = begin; !spread && i < end; ++i) items_[i] = uint64_t(i - begin) << 32 | uint32_t(items_[i]);
    }
    const uint32_t bit = 1u << (31 - __builtin_clz(code(begin) ^ code(end - 1)));
    int32_t middle = begin;
    for (int32_t span = end - begin; span > 1; span -= span / 2) middle += code(middle + span / 2) & bit ? 0 : span / 2;
    const int32_t children = nodes.size();
    nodes.resize(children + 2);
    grow(children, begin, middle + 1, level + 1);
    grow(children + 1, middle + 1, end, level + 1);
    const Node &left = nodes[children], &right = nodes[children + 1];
    nodes[at] = {left.box, std::min(left.least_index, right.least_index), begin, end, children};
    nodes[at].box.include(right.box.low, right.box.high);
  }

  void fill_leaf(int64_t at, int32_t begin, int32_t end) {
    Node leaf{{}, INT32_MAX, begin, end, 0};
    for (int32_t i = begin; i < end; ++i) {
      if (i + 16 < size) __builtin_prefetch(point_of(items_[i + 16]));
      const T* from = point_of(items_[i]);
      const T point[3] = {from[0], from[1], from[2]};
      TOOTHOPS_UNROLL for (int axis = 0; axis < 3; ++axis) coordinates[axis][i] = point[axis];
      leaf.box.include(point, point);
      leaf.least_index = std::min(leaf.least_index, index[i] = static_cast<int32_t>(items_[i]));
    }
    nodes[at] = leaf;
  }

  // Sorts on a grid of 8^kPasses cells a side. Returns false if the points are too close for any grid.
  template <int kPasses>
  bool sort(int32_t begin, int32_t end) {
    constexpr int kCells = 1 << 3 * kPasses;
    const int32_t count = end - begin;
    uint64_t *from = &items_[begin], *to = spare_.data();
    Box box;
    for (int32_t i = 0; i < count; ++i) box.include(point_of(from[i]), point_of(from[i]));
    // Halves, because the difference of two finite numbers can overflow.
    const T origin[3] = {box.low[0] / 2, box.low[1] / 2, box.low[2] / 2};
    const T extent = std::max({box.high[0] / 2 - origin[0], box.high[1] / 2 - origin[1], box.high[2] / 2 - origin[2]});
    const T scale = (kCells - T(0.5)) / extent;
    if (!std::isfinite(scale)) return false;
    int32_t starts[kPasses][kDigits] = {};
    for (int32_t i = 0; i < count; ++i) {
      const T* point = point_of(from[i]);
      uint32_t morton = 0;
      TOOTHOPS_UNROLL for (int axis = 0; axis < 3; ++axis) {
        morton |= kSpread.bits[static_cast<int>((point[axis] / 2 - origin[axis]) * scale)] << axis;
      }
      from[i] = uint64_t(morton) << 32 | uint32_t(from[i]);
      TOOTHOPS_UNROLL for (int pass = 0; pass < kPasses; ++pass) {
        ++starts[pass][morton >> pass * kDigitBits & (kDigits - 1)];
      }
    }
    for (int pass = 0; pass < kPasses; ++pass, std::swap(from, to)) {
      int32_t total = 0;
      for (int32_t& start : starts[pass]) total += std::exchange(start, total);
      for (int32_t i = 0; i < count; ++i)
        to[starts[pass][from[i] >> (32 + pass * kDigitBits) & (kDigits - 1)]++] = from[i];
    }
    if (kPasses % 2) std::copy_n(from, count, to);
    return true;
  }

  const T* points_;
  int64_t channels_, leaf_size_;
  Buffer<uint64_t> items_, spare_;
};

}  // namespace TOOTHOPS_ISA
}  // namespace toothops
