// Brute force for small clouds, in one launch. A warp owns a query and reads its cloud through L1, a tile of 32 points
// a step. It is bound by instructions: a distance for every pair, and about k ln(N / k) insertions a query.
#include "neighbors/algorithms.cuh"
#include "neighbors/best_lists.cuh"
#include "neighbors/query.cuh"

namespace toothops::gpu {
namespace {

template <class T>
struct ScanCloud {
  NeighborSearch<T> search;

  template <class List>
  __device__ void operator()(int64_t row, List& list) const {
    const Query<T> query(search, row);
    for (uint32_t first = 0; first < query.point_count; first += kWarpSize) {
      list.offer(query.rank(first + lane_id()));
      if (search.by_index && list.limit.exists()) break;
    }
    query.write_row(list);
  }
};

}  // namespace

template <class T>
void search_by_scan(const NeighborSearch<T>& search, const CudaContext& context) {
  launch_warp_per_row<T>(ScanCloud<T>{search}, row_count(search), most_neighbors(search), context);
}

template void search_by_scan(const NeighborSearch<float>&, const CudaContext&);
template void search_by_scan(const NeighborSearch<double>&, const CudaContext&);

}  // namespace toothops::gpu
