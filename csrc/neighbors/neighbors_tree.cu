// 3-D search in a BoxTree. A warp owns a query and walks the tree depth first, best box first, a lane to each child
// or point, so that no lane diverges and each load is one run of memory. A box is skipped unless its bound ranks before
// the list's limit. The tree lives in L2; shuffles and integer instructions bound the speed.
#include "common/box_tree.cuh"
#include "neighbors/algorithms.cuh"
#include "neighbors/best_lists.cuh"
#include "neighbors/query.cuh"

namespace toothops::gpu {
namespace {

template <class T>
struct WalkTree {
  NeighborSearch<T> search;
  BoxTree<T> tree;
  bool along_curve;  // in a graph, warps next to each other take queries next to each other, and share L1

  template <class List>
  __device__ void operator()(int64_t row, List& list) const {
    const int64_t cloud = row / search.query_count;
    const uint32_t turn = row % search.query_count;
    const Query<T> query(search, cloud, along_curve ? tree.points_of(cloud)[turn].index : turn);
    if (query.point_count > 0) {
      const Point<T> centre = Point<T>::at(query.coordinates());
      if (centre.finite()) walk(query, centre, list);
    }
    query.write_row(list);
  }

  template <class List>
  __device__ void walk(const Query<T>& query, const Point<T>& centre, List& list) const {
    // For each level above the current one, the bound of this lane's box, or none() once it has been entered.
    __shared__ Ranked<T> waiting[kMostLevels - 1][kRowThreads];
    const TilePoint<T>* points = tree.points_of(query.cloud);
    int level = tree.top_level, parent = 0;
    const Box<T>* boxes = tree.boxes_of(query.cloud) + tree.box_count - tree.level_size(level);
    const auto bound_of_child = [&] {
      const int child = parent * kWarpSize + lane_id();
      if (child >= tree.level_size(level)) return Ranked<T>::none();
      const Box<T> box = boxes[child];
      return query.bound(box.lowest_index, box.sq_gap(centre));
    };

    for (Ranked<T> bound = bound_of_child();;) {
      const Ranked<T> best = warp_least(bound);
      if (best < list.limit) {
        const int lane = lane_holding(bound, best), child = parent * kWarpSize + lane;
        if (lane == lane_id()) bound = Ranked<T>::none();
        if (level == 0) {
          const TilePoint<T> point = points[child * kWarpSize + lane_id()];
          list.offer(query.rank(point.index, sq_distance(centre, point.at)));
        } else {
          waiting[--level][threadIdx.x] = bound;
          boxes -= tree.level_size(level);
          parent = child;
          bound = bound_of_child();
        }
      } else if (level < tree.top_level) {
        boxes += tree.level_size(level);
        parent >>= kFanOutBits;
        bound = waiting[level++][threadIdx.x];
      } else {
        return;
      }
    }
  }
};

}  // namespace

template <class T>
void search_by_tree(const NeighborSearch<T>& search, const CudaContext& context) {
  const WalkTree<T> task{search, build_box_tree(points_of(search), context), search.is_graph()};
  launch_warp_per_row<T>(task, row_count(search), most_neighbors(search), context);
}

template void search_by_tree(const NeighborSearch<float>&, const CudaContext&);
template void search_by_tree(const NeighborSearch<double>&, const CudaContext&);

}  // namespace toothops::gpu
