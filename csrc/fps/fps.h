#pragma once

#include "common/kernel.h"

namespace toothops {

// Each sample is the finite, unchosen point farthest from those chosen; the lowest index wins ties; then -1.
// The squared distance adds unfused squares in channel order, and may overflow to inf.
// The first sample is start[b], which must lie in [0, length) unless the cloud is empty. Without `start`, or if that
// point is not finite, it is the first finite point.
template <class T>
struct FarthestPoints {
  const T* points;         // (batch, point_count, channels)
  const int64_t* lengths;  // (batch,) or null; values unchecked
  const int64_t* start;    // likewise
  int64_t batch, point_count;
  int64_t channels;  // at least 3
  int64_t count;
  int64_t* index;  // (batch, count)

  TOOTHOPS_ENTRY_POINTS;
};

}  // namespace toothops
