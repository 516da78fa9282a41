#pragma once

#include "common/kernel.h"

namespace toothops {

// Centres are taken by descending score, then by index, and kept unless an earlier kept one is at a squared distance
// strictly below sq_radius. That distance adds unfused squares in channel order. A centre that is not finite, or whose
// score is NaN, is never kept.
template <class T>
struct Suppression {
  const T* centers;  // (batch, count, channels)
  const T* scores;   // (batch, count)
  int64_t batch, count;
  int64_t channels;  // at least 3
  T sq_radius;
  bool* keep;  // (batch, count)

  TOOTHOPS_ENTRY_POINTS;
};

}  // namespace toothops
