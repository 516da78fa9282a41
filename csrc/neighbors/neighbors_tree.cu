// 3-D search in a BoxTree. A warp owns a query, with a lane for each point or child, so that no lane diverges and each
// load is one run of memory. The tiles at the query's place on the curve give the list a tight limit; a depth-first
// walk, best box first, then enters only boxes whose bound ranks before it. The tree is read through L1 and L2;
// shuffles and integer instructions bound the speed.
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
  bool along_curve;       // in a graph, neighbouring warps take neighbouring points, and so know their home tiles
  const uint32_t* homes;  // (batch, query_count), or null if the home tiles are known or not needed
  int home_count;         // how many tiles about the home tile are taken first

  template <class List>
  __device__ void operator()(int64_t row, List& list) const {
    const int64_t cloud = row / search.query_count;
    const uint32_t turn = row % search.query_count;
    const Query<T> query(search, cloud, along_curve ? tree.points_of(cloud)[turn].index : turn);
    if (query.point_count > 0) {
      const Point<T> centre = Point<T>::at(query.coordinates());
      const int home = homes ? homes[row] : turn / kWarpSize;
      if (centre.finite()) walk(query, centre, max(min(home - home_count / 2, tree.tile_count - home_count), 0), list);
    }
    query.write_row(list);
  }

  template <class List>
  __device__ void walk(const Query<T>& query, const Point<T>& centre, int first_home, List& list) const {
    const TilePoint<T>* points = tree.points_of(query.cloud);
    const auto offer_tile = [&](int tile) {
      const TilePoint<T> point = points[tile * kWarpSize + lane_id()];
      list.offer(query.rank(point.index, sq_distance(centre, point.at)));
    };
#pragma unroll 1
    for (int tile = first_home; tile < first_home + home_count; ++tile) offer_tile(tile);

    // For each level above the current one, the bound of this lane's box, or none() once it has been entered.
    __shared__ Ranked<T> waiting[kMostLevels - 1][kRowThreads];
    int level = tree.top_level, parent = 0;
    const Box<T>* boxes = tree.boxes_of(query.cloud) + tree.box_count - tree.level_size(level);
    const auto bound_of_child = [&] {
      const int child = parent * kWarpSize + lane_id();
      const bool taken = level == 0 && child >= first_home && child < first_home + home_count;
      if (taken || child >= tree.level_size(level)) return Ranked<T>::none();
      const Box<T> box = boxes[child];
      return query.bound(box.lowest_index, box.sq_gap(centre));
    };

    for (Ranked<T> bound = bound_of_child();;) {
      const Ranked<T> best = warp_least(bound);
      if (best < list.limit) {
        const int lane = lane_holding(bound, best), child = parent * kWarpSize + lane;
        if (lane == lane_id()) bound = Ranked<T>::none();
        if (level == 0) {
          offer_tile(child);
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
  WalkTree<T> task{search, build_box_tree(points_of(search), context), search.is_graph(), nullptr, 0};
  if (!search.by_index) {
    task.home_count = divide_up(most_neighbors(search), kWarpSize);
    if (!task.along_curve) task.homes = find_home_tiles(task.tree, points_of(search), queries_of(search), context);
  }
  launch_warp_per_row<T>(task, row_count(search), most_neighbors(search), context);
}

template void search_by_tree(const NeighborSearch<float>&, const CudaContext&);
template void search_by_tree(const NeighborSearch<double>&, const CudaContext&);

}  // namespace toothops::gpu
