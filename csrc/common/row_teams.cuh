// For kernels that stream over the rows of a matrix. Each row goes to a team of adjacent threads, as many as the row
// can use up to a warp, so that accesses coalesce at any width and nobody divides once per element.
#pragma once

#include "common/launch.cuh"
#include "common/warp.cuh"

namespace toothops {

constexpr int kRowTeamThreads = 256;

// A team's threads differ in threadIdx.x, and share the row's `items` in steps of blockDim.x.
template <class... Parameters, class... Arguments>
void launch_row_teams(void (*kernel)(Parameters...), int64_t rows, int64_t items, const CudaContext& context,
                      const Arguments&... arguments) {
  int team = 1;
  while (team < items && team < kWarpSize) team *= 2;
  const int teams = kRowTeamThreads / team;
  launch(kernel, strided_grid(rows, teams), dim3(team, teams), 0, context, arguments...);
}

__device__ __forceinline__ int64_t first_team_row() { return int64_t{blockIdx.x} * blockDim.y + threadIdx.y; }
__device__ __forceinline__ int64_t team_row_step() { return int64_t{gridDim.x} * blockDim.y; }

// Whether an entry of an index tensor is a point or kPadding.
__device__ __forceinline__ bool in_range(int64_t entry, int64_t point_count) {
  return static_cast<uint64_t>(entry) + 1 <= static_cast<uint64_t>(point_count);
}

__device__ __forceinline__ void assert_index(bool valid) {
  device_assert(valid, "toothops: an index must be -1 or the number of a point");
}

__device__ __forceinline__ int checked_point(int64_t entry, int64_t point_count) {
  assert_index(in_range(entry, point_count));
  return static_cast<int>(entry);
}

}  // namespace toothops
