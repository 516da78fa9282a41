// Exact feature-space search by direct differences. A block owns 32 queries and streams its cloud through shared
// memory, 128 points by 16 channels at a time. A warp owns 4 of the queries and their lists, and a lane sums 4 x 4
// distances in registers. A subtraction and a multiply-add for every pair and channel bound it.
#include "neighbors/algorithms.cuh"
#include "neighbors/best_lists.cuh"
#include "neighbors/query.cuh"

namespace toothops::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kSide = 4;
constexpr int kQueries = kThreads / kWarpSize * kSide;
constexpr int kPoints = kWarpSize * kSide;
constexpr int kChannels = 16;

template <class T>
struct alignas(16) Four {
  T values[kSide];
};

// Channel-major, so that a lane reads its four rows in one load. The spare column spreads the stores over the banks.
template <class T, int Rows>
struct Stage {
  Four<T> fours[kChannels][Rows / kSide + 1];

  __device__ void fill(const Clouds<T>& clouds, int64_t cloud, uint32_t length, uint32_t first, int64_t first_channel) {
    const int channel = threadIdx.x % kChannels;
    if (first_channel + channel >= clouds.channels) return;
#pragma unroll 4
    for (int step = 0; step < Rows; step += kThreads / kChannels) {
      const uint32_t row = step + threadIdx.x / kChannels;
      fours[channel][row / kSide].values[row % kSide] =
          first + row < length ? clouds.row(cloud, first + row)[first_channel + channel] : 0;
    }
  }
};

// This lane's sums for one tile of points. A warp that is not `busy` only helps to load.
template <class T>
__device__ void sum_tile(const NeighborSearch<T>& search, int64_t cloud, uint32_t first_query, uint32_t first_point,
                         uint32_t point_count, bool busy, T (&sums)[kSide][kSide]) {
  __shared__ Stage<T, kQueries> queries;
  __shared__ Stage<T, kPoints> points;
  for (int64_t first_channel = 0; first_channel < search.channels; first_channel += kChannels) {
    __syncthreads();
    queries.fill(queries_of(search), cloud, search.query_count, first_query, first_channel);
    points.fill(points_of(search), cloud, point_count, first_point, first_channel);
    __syncthreads();
    const int channels = busy ? min(search.channels - first_channel, int64_t{kChannels}) : 0;
#pragma unroll 2
    for (int channel = 0; channel < channels; ++channel) {
      const Four<T> q = queries.fours[channel][warp_id()], p = points.fours[channel][lane_id()];
#pragma unroll
      for (int i = 0; i < kSide; ++i) {
#pragma unroll
        for (int j = 0; j < kSide; ++j) sums[i][j] = FusedSquares{}(sums[i][j], q.values[i] - p.values[j]);
      }
    }
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads, sizeof(T) == 4 ? 2 : 1)
    search_tiles(ListMemory<T> memory, NeighborSearch<T> search, Overflow only) {
  const int64_t tasks_per_cloud = divide_up(search.query_count, kQueries);
  for (int64_t task = blockIdx.x; task < search.batch * tasks_per_cloud; task += gridDim.x) {
    const int64_t cloud = task / tasks_per_cloud;
    const uint32_t first_query = task % tasks_per_cloud * kQueries, own = warp_id() * kSide;
    const uint32_t position = first_query + lane_id();
    const unsigned marked = __ballot_sync(
        kFullWarp, position < search.query_count &&
                       (!only.counts || only.counts[cloud * search.query_count + position] > only.capacity));
    if (!marked) continue;  // every warp has looked at the same 32 rows
    const unsigned own_marked = marked >> own & ((1 << kSide) - 1);

    const auto query = [&](int i) { return Query<T>(search, cloud, first_query + own + i); };
    const auto list = [&](int i) { return MemoryList<T>(memory, own + i, kQueries); };
    const Query<T> queries[kSide] = {query(0), query(1), query(2), query(3)};
    MemoryList<T> lists[kSide] = {list(0), list(1), list(2), list(3)};
    const uint32_t point_count = Query<T>(search, cloud, first_query).point_count;

    for (uint32_t first_point = 0; first_point < point_count; first_point += kPoints) {
      T sums[kSide][kSide] = {};
      sum_tile(search, cloud, first_query, first_point, point_count, own_marked != 0, sums);
#pragma unroll
      for (int i = 0; i < kSide; ++i) {
        if (!(own_marked >> i & 1)) continue;
#pragma unroll 1
        for (int j = 0; j < kSide; ++j) {
          const uint32_t index = first_point + lane_id() * kSide + j;
          const T sum = j < 2 ? (j == 0 ? sums[i][0] : sums[i][1]) : (j == 2 ? sums[i][2] : sums[i][3]);
          lists[i].offer(index < queries[i].point_count ? queries[i].rank(index, sum) : Ranked<T>::none());
        }
      }
    }
#pragma unroll
    for (int i = 0; i < kSide; ++i) {
      if (own_marked >> i & 1) queries[i].write_row(lists[i]);
    }
  }
}

}  // namespace

template <class T>
void search_by_tiles(const NeighborSearch<T>& search, const CudaContext& context, Overflow only) {
  launch_with_lists(search_tiles<T>, search.batch * divide_up(search.query_count, kQueries), kThreads, kQueries,
                    most_neighbors(search), context, search, only);
}

template void search_by_tiles(const NeighborSearch<float>&, const CudaContext&, Overflow);
template void search_by_tiles(const NeighborSearch<double>&, const CudaContext&, Overflow);

}  // namespace toothops::gpu
