#pragma once

#include "common/kernel.h"

namespace toothops {

// Slot s weighs w_s = sqrt(nearest / sq_dist_s), where nearest is the row's least sq_dist, and 1 where the two are
// equal. That is the inverse distance without an epsilon: a coincident point takes all the weight.
// Slots with index -1 do not count; any other index outside [0, point_count) is refused.
template <class T>
struct InterpolationInput {
  const T* values;       // (batch, point_count, channels)
  const int64_t* index;  // (batch, query_count, k)
  const T* sq_dist;      // (batch, query_count, k)
  int64_t batch, point_count, query_count, k, channels;
};

// out = sum_s w_s values_s / sum_s w_s, or zeros for an empty row.
template <class T>
struct Interpolate {
  InterpolationInput<T> input;
  T* out;  // (batch, query_count, channels)

  TOOTHOPS_ENTRY_POINTS;
};

// With u = w / sum(w): grad_sq_dist_s = -u_s / (2 sq_dist_s) * dot(grad, values_s - out); 0 at -1 or if nearest is 0.
template <class T>
struct InterpolateBackward {
  InterpolationInput<T> input;
  const T* grad;    // (batch, query_count, channels)
  T* grad_values;   // (batch, point_count, channels)
  T* grad_sq_dist;  // (batch, query_count, k), or null if not wanted

  TOOTHOPS_ENTRY_POINTS;
};

}  // namespace toothops
