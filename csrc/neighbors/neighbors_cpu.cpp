// Shares a batch among the threads: whole clouds if that keeps them all busy, and else each cloud's queries.
#include "common/value_checks.h"
#include "neighbors/feature_search.h"
#include "neighbors/spatial_search.h"

namespace toothops {

template <class T>
template <Isa>
void NeighborSearch<T>::cpu() const {
  const bool ball = by_index || sq_radius < kInfinity<T>;
  const char* query_name = is_graph() ? "neighbour search: lengths"
                           : ball     ? "ball_query: query_lengths"
                                      : "knn: query_lengths";
  const char* point_name = is_graph() ? query_name : ball ? "ball_query: point_lengths" : "knn: point_lengths";
  const auto worker = [&](TaskQueue& clouds) {
    SpatialSearch<T> spatial;
    for (int64_t cloud; clouds.pop(cloud);) {
      const CloudSearch<T> search{queries + cloud * query_count * channels,
                                  points + cloud * point_count * channels,
                                  checked_length(query_name, query_lengths, cloud, query_count),
                                  checked_length(point_name, point_lengths, cloud, point_count),
                                  channels,
                                  k,
                                  sq_radius,
                                  by_index,
                                  exclude_self,
                                  is_graph(),
                                  index + cloud * query_count * k,
                                  sq_dist + cloud * query_count * k};
      const bool empty = search.query_count == 0 || search.point_count == 0;
      search.pad_rows(empty ? 0 : search.query_count, query_count);
      if (!empty) channels == 3 ? spatial.run(search) : search_features(search);
    }
  };
  const int threads = thread_count();
  const bool even = batch % threads == 0 && !query_lengths && !point_lengths;
  if (even || batch >= 4 * threads || query_count + point_count <= 1024) return parallel_workers(batch, worker);
  TaskQueue clouds(batch);
  worker(clouds);
}

TOOTHOPS_INSTANTIATE_CPU(NeighborSearch);

}  // namespace toothops
