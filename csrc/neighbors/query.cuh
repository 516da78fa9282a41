// One row of a NeighborSearch: which points it may take, how they rank, and how they are written out.
#pragma once

#include "common/clouds.cuh"
#include "common/ranked.cuh"
#include "neighbors/neighbors.h"

namespace toothops::gpu {

template <class T>
__host__ __device__ Clouds<T> queries_of(const NeighborSearch<T>& search) {
  return {search.queries, search.query_lengths, search.batch, search.query_count, search.channels};
}

template <class T>
__host__ __device__ Clouds<T> points_of(const NeighborSearch<T>& search) {
  return {search.points, search.point_lengths, search.batch, search.point_count, search.channels};
}

template <class T>
__host__ __device__ int64_t row_count(const NeighborSearch<T>& search) {
  return search.batch * search.query_count;
}

// How many neighbours a row can really hold, but at least one.
template <class T>
uint32_t most_neighbors(const NeighborSearch<T>& search) {
  return std::clamp<int64_t>(search.point_count, 1, search.k);
}

// Every algorithm sums feature differences this way, in channel order, so that all give the same rows.
struct FusedSquares {
  template <class T>
  __device__ T operator()(T sum, T difference) const {
    return fma(difference, difference, sum);
  }
};

template <class T>
struct Query {
  const NeighborSearch<T>& search;
  int64_t cloud;
  uint32_t position;
  uint32_t point_count;  // the cloud's length, or 0 if the query is past its own

  __device__ Query(const NeighborSearch<T>& search, int64_t cloud, uint32_t position)
      : search(search), cloud(cloud), position(position), point_count(points_of(search).length(cloud)) {
    if (position >= queries_of(search).length(cloud)) point_count = 0;
  }

  __device__ Query(const NeighborSearch<T>& search, int64_t row)
      : Query(search, row / search.query_count, row % search.query_count) {}

  __device__ int64_t row() const { return cloud * search.query_count + position; }
  __device__ const T* coordinates() const { return queries_of(search).row(cloud, position); }

  __device__ T sq_distance_to(uint32_t index) const {
    const T* point = points_of(search).row(cloud, index);
    if (search.channels == 3) return sq_distance(Point<T>::at(coordinates()), Point<T>::at(point));
    return fold_differences(coordinates(), point, search.channels, FusedSquares{});
  }

  // No point with at least this index and at least this distance ranks earlier.
  __device__ Ranked<T> bound(uint32_t index, T sq_dist) const {
    if (!(sq_dist < search.sq_radius)) return Ranked<T>::none();
    return {index, search.by_index ? 0 : to_bits(sq_dist)};
  }

  __device__ Ranked<T> rank(uint32_t index, T sq_dist) const {
    return search.exclude_self && index == position ? Ranked<T>::none() : bound(index, sq_dist);
  }

  __device__ Ranked<T> rank(uint32_t index) const {
    return index < point_count ? rank(index, sq_distance_to(index)) : Ranked<T>::none();
  }

  __device__ void write(uint32_t slot, const Ranked<T>& neighbor) const {
    T sq_dist = INFINITY;
    if (neighbor.exists()) sq_dist = search.by_index ? sq_distance_to(neighbor.index) : from_bits(neighbor.key);
    search.index[row() * search.k + slot] = neighbor.exists() ? int64_t{neighbor.index} : kPadding;
    search.sq_dist[row() * search.k + slot] = sq_dist;
  }

  // The whole row, by the warp that holds `list`.
  template <class List>
  __device__ void write_row(const List& list) const {
#pragma unroll 1
    for (uint32_t slot = lane_id(); slot < search.k; slot += kWarpSize) write(slot, list.at(slot));
  }
};

}  // namespace toothops::gpu
