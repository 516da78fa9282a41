// One cloud's share of a NeighborSearch on the CPU, and the writing of its rows.
#pragma once

#include <algorithm>

#include "common/simd.h"
#include "neighbors/neighbors.h"

namespace toothops {
inline namespace TOOTHOPS_ISA {

template <class T>
struct Neighbor {
  int64_t index;
  T sq_dist;
};

template <class T>
struct CloudSearch {
  const T *queries, *points;
  int64_t query_count, point_count;  // within the lengths
  int64_t channels, k;
  T sq_radius;
  bool by_index, exclude_self, is_graph;
  int64_t* index;
  T* sq_dist;

  // Searches ignore exclude_self: they find one more, and write_row drops the query or else the last.
  int64_t wanted() const { return std::min(k + exclude_self, point_count); }

  const T* query(int64_t at) const { return queries + at * channels; }
  const T* point(int64_t at) const { return points + at * channels; }

  template <class NeighborAt>
  TOOTHOPS_INLINE void write_row(int64_t query, int64_t found, const NeighborAt& neighbor_at) const {
    int64_t* const indices = index + query * k;
    T* const distances = sq_dist + query * k;
    const int64_t skipped = exclude_self ? query : kPadding, room = k;
    int64_t written = 0;
    for (int64_t i = 0; i < found && written < room; ++i) {
      const Neighbor<T> neighbor = neighbor_at(i);
      indices[written] = neighbor.index;
      distances[written] = neighbor.sq_dist;
      written += neighbor.index != skipped;
    }
    std::fill(indices + written, indices + room, kPadding);
    std::fill(distances + written, distances + room, kInfinity<T>);
  }

  void prefetch_row(int64_t query) const {
    for (int64_t i = 0; i < k; i += 8) __builtin_prefetch(index + query * k + i, 1);
    for (int64_t i = 0; i < k; i += 16) __builtin_prefetch(sq_dist + query * k + i, 1);
  }

  void pad_rows(int64_t begin, int64_t end) const {
    std::fill(index + begin * k, index + end * k, kPadding);
    std::fill(sq_dist + begin * k, sq_dist + end * k, kInfinity<T>);
  }

  // The distances to the points that a search by index has found.
  TOOTHOPS_INLINE void measure(const T* query, const Int<T>* found, int64_t count, T* distances) const {
    for (int64_t i = 0; i < count && channels != 3; ++i) distances[i] = feature_distance(query, point(found[i]));
    const T x = query[0], y = query[1], z = query[2];
    for (int64_t i = 0; i < count && channels == 3; ++i) {
      const T* at = points + 3 * int64_t{found[i]};
      distances[i] = squared_length(x - at[0], y - at[1], z - at[2]);
    }
  }

  TOOTHOPS_INLINE T feature_distance(const T* query, const T* point) const {
    constexpr int kWidth = kLanes<T>;
    Vec<T> sums[2] = {};
    int64_t c = 0;
    for (; c + 2 * kWidth <= channels; c += 2 * kWidth) {
      TOOTHOPS_UNROLL for (int half = 0; half < 2; ++half) {
        const Vec<T> difference = load(query + c + half * kWidth) - load(point + c + half * kWidth);
        sums[half] = multiply_add(difference, difference, sums[half]);
      }
    }
    for (; c < channels; c += kWidth) {
      const Vec<T> difference = load(query + c, channels - c) - load(point + c, channels - c);
      sums[0] = multiply_add(difference, difference, sums[0]);
    }
    return lane_sum(sums[0] + sums[1]);
  }
};

}  // namespace TOOTHOPS_ISA
}  // namespace toothops
