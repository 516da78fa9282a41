// The CUDA algorithms of NeighborSearch, one file each. They give the same rows, and need at least one row.
#pragma once

#include "neighbors/neighbors.h"

namespace toothops::gpu {

// Any search.
template <class T>
void search_by_scan(const NeighborSearch<T>& search, const CudaContext& context);

// Any search with at least one point, as are all below.
template <class T>
void search_by_select(const NeighborSearch<T>& search, const CudaContext& context);

// 3 channels.
template <class T>
void search_by_tree(const NeighborSearch<T>& search, const CudaContext& context);

// Marks the rows whose count is above `capacity`; without counts, every row.
struct Overflow {
  const uint32_t* counts;
  uint32_t capacity;
};

// More than 3 channels. It writes only the rows that `only` marks.
template <class T>
void search_by_tiles(const NeighborSearch<T>& search, const CudaContext& context, Overflow only = {});

constexpr int kMostFilterChannels = 4096;
constexpr int kMostFilterNeighbors = 128;

// More than 3 channels, in order of distance, within the two limits above.
void search_by_filter(const NeighborSearch<float>& search, const CudaContext& context);

}  // namespace toothops::gpu
