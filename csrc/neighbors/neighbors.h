// kNN, kNN graph and ball query are one search: the first k points within a bound, by distance or by index.
#pragma once

#include "common/kernel.h"

namespace toothops {

// A point qualifies for a query if its squared distance is strictly below sq_radius, which is inf for kNN. So NaN and
// inf never qualify. Rows hold the first k in order of (distance, index), or of index, and then (-1, inf).
// With 3 channels the distance is the unfused (dx*dx + dy*dy) + dz*dz; with more, any sum of squared differences.
template <class T>
struct NeighborSearch {
  const T* queries;              // (batch, query_count, channels)
  const T* points;               // (batch, point_count, channels)
  const int64_t* query_lengths;  // (batch,) or null; values unchecked
  const int64_t* point_lengths;  // likewise
  int64_t batch, query_count, point_count;
  int64_t channels;  // at least 3
  int64_t k;         // at least 1; may exceed point_count
  T sq_radius;
  bool by_index;
  bool exclude_self;  // point i does not qualify for query i; only in a graph, and never with by_index
  int64_t* index;     // (batch, query_count, k)
  T* sq_dist;         // (batch, query_count, k)

  bool is_graph() const { return queries == points && query_count == point_count && query_lengths == point_lengths; }

  TOOTHOPS_ENTRY_POINTS;
};

}  // namespace toothops
