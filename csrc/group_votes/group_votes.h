#pragma once

#include "common/kernel.h"

namespace toothops {

// values[b, q, s] = (votes[b, n] - centers[b, q], features[b, n]) for n = index[b, q, s], or zeros at -1.
// Any other index outside [0, vote_count) is refused. The backward pass is ScatterRows.
template <class T>
struct GroupVotes {
  const T* centers;      // (batch, center_count, 3)
  const T* votes;        // (batch, vote_count, 3)
  const T* features;     // (batch, vote_count, channels)
  const int64_t* index;  // (batch, center_count, k)
  int64_t batch, center_count, vote_count, k, channels;
  T* values;  // (batch, center_count, k, 3 + channels)

  TOOTHOPS_ENTRY_POINTS;
};

}  // namespace toothops
