// The spatial index of 3-D search and sampling: each cloud's points along a space-filling curve, cut into tiles of 32,
// under a tree of bounding boxes with 32 children each. A warp thus tests a whole node, or a whole tile, in one step.
#pragma once

#include "common/clouds.cuh"
#include "common/ranked.cuh"

namespace toothops::gpu {

constexpr int kFanOutBits = 5;
constexpr int kMostLevels = 6;  // enough for 2^31 points

// The coordinates are NaN if the point is not finite or lies past its cloud's length. Such points come last.
template <class T>
struct alignas(16) TilePoint {
  Point<T> at;
  uint32_t index;
};

template <class T>
struct alignas(16) Box {
  Point<T> low, high;
  uint32_t lowest_index;  // lets a search skip a box that could only tie, so that equal points cost no more than others

  __device__ static Box empty() {
    const T far = INFINITY;
    return {{far, far, far}, {-far, -far, -far}, kNoIndex};
  }

  __device__ void include(const Box& other) {
    low = {min(low.x, other.low.x), min(low.y, other.low.y), min(low.z, other.low.z)};
    high = {max(high.x, other.high.x), max(high.y, other.high.y), max(high.z, other.high.z)};
    lowest_index = min(lowest_index, other.lowest_index);
  }

  // Never above sq_distance(from, p) for a point p inside, rounding included: the steps are the same, and each is
  // monotone. It is inf for an empty box.
  __device__ T sq_gap(const Point<T>& from) const {
    const auto gap = [](T x, T least, T most) { return max(max(least - x, x - most), T{0}); };
    return sq_length(gap(from.x, low.x, high.x), gap(from.y, low.y, high.y), gap(from.z, low.z, high.z));
  }
};

template <class T>
struct BoxTree {
  TilePoint<T>* points;  // (batch, tile_count, 32)
  Box<T>* boxes;         // (batch, box_count): level 0, which has a box a tile, then level 1, and so on
  const uint64_t* keys;  // (batch, count): the points' places on the curve, ascending
  int axis_bits;         // of a key
  int tile_count, box_count;
  int top_level;  // the first with at most 32 boxes

  __host__ __device__ int level_size(int level) const { return ((tile_count - 1) >> kFanOutBits * level) + 1; }
  __device__ TilePoint<T>* points_of(int64_t cloud) const { return points + cloud * tile_count * kWarpSize; }
  __device__ Box<T>* boxes_of(int64_t cloud) const { return boxes + cloud * box_count; }
};

// The clouds have 3 channels and a count of at least 1.
template <class T>
BoxTree<T> build_box_tree(const Clouds<T>& clouds, const CudaContext& context);

// (batch, queries.count): for each query, the tile of `tree`, built from `clouds`, at the query's place on the curve.
template <class T>
const uint32_t* find_home_tiles(const BoxTree<T>& tree, const Clouds<T>& clouds, const Clouds<T>& queries,
                                const CudaContext& context);

}  // namespace toothops::gpu
