// Index values arrive unchecked: the kernels refuse any outside [-1, point_count).
#pragma once

#include "common/kernel.h"

namespace toothops {

// out[b, s] = values[b, index[b, s]], or zeros at -1. It copies bytes, so that it serves every dtype.
struct GatherRows {
  const char* values;    // (batch, point_count, row_bytes), aligned only to its element size
  const int64_t* index;  // (batch, slots)
  int64_t batch, point_count, slots, row_bytes;
  char* out;  // (batch, slots, row_bytes)

  TOOTHOPS_ENTRY_POINTS;
};

// The transpose of GatherRows: out[b, n] is the sum of the rows[b, s] with index[b, s] = n.
template <class T>
struct ScatterRows {
  const T* rows;         // (batch, slots, channels)
  const int64_t* index;  // (batch, slots)
  int64_t batch, point_count, slots, channels;
  T* out;  // (batch, point_count, channels)

  TOOTHOPS_ENTRY_POINTS;
};

}  // namespace toothops
