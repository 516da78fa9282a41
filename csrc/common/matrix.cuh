// The small steps before and after a fused product: laying out its constant matrix, and adding up the blocks' shares.
#pragma once

#include "common/kernel.h"

namespace toothops {

// An aligned copy, filled up with zeros, that kernels read in whole packs with no bounds checks.
template <class T>
struct PaddedMatrix {
  const T* values;
  int64_t stride;
};

enum class Orientation { same, transposed };

// Copies `matrix`, (rows, columns), or its transpose, and rounds both sides up to a multiple.
template <class T>
PaddedMatrix<T> pad_matrix(const T* matrix, int64_t rows, int64_t columns, Orientation orientation, int multiple,
                           const CudaContext& context);

// sums, (batch, columns), = shares, (batch, count, columns), summed over `count` in a fixed order.
template <class T>
void sum_shares(const T* shares, int64_t batch, int64_t count, int64_t columns, T* sums, const CudaContext& context);

}  // namespace toothops
