#include "neighbors/neighbors.h"

#include "common/op.h"

namespace toothops {
namespace {

// Without queries, the points are their own.
std::tuple<Tensor, Tensor> neighbors(OptionalTensor queries, Tensor points, OptionalTensor query_lengths,
                                     OptionalTensor point_lengths, int64_t k, double sq_radius, bool by_index,
                                     bool exclude_self) {
  const int64_t batch = points.size(0), point_count = indexable(points.size(1)), channels = points.size(2);
  const int64_t query_count = queries ? indexable(queries->size(1)) : point_count;
  STD_TORCH_CHECK(channels >= 3 && indexable(k) >= 1, "neighbors: needs at least 3 channels and k >= 1");
  STD_TORCH_CHECK(!exclude_self || !(queries || by_index), "neighbors: only a kNN graph can exclude self");
  OptionalTensor index, sq_dist;
  for_float_type(points, [&](auto zero) {
    using T = decltype(zero);
    Call call(points);
    const T* point_data = call.read<T>(points, {batch, point_count, channels});
    const int64_t* lengths = call.read<int64_t>(point_lengths, {batch});
    call.run(NeighborSearch<T>{queries ? call.read<T>(queries, {batch, query_count, channels}) : point_data, point_data,
                               queries ? call.read<int64_t>(query_lengths, {batch}) : lengths, lengths, batch,
                               query_count, point_count, channels, k, static_cast<T>(sq_radius), by_index, exclude_self,
                               call.write<int64_t>(index, {batch, query_count, k}),
                               call.write<T>(sq_dist, {batch, query_count, k})});
  });
  return {*index, *sq_dist};
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(toothops, m) {
  m.def(
      "neighbors(Tensor? queries, Tensor points, Tensor? query_lengths, Tensor? point_lengths, SymInt k, "
      "float sq_radius, bool by_index, bool exclude_self) -> (Tensor, Tensor)");
}
TOOTHOPS_REGISTER(m.impl("neighbors", TORCH_BOX(&neighbors));)

}  // namespace toothops
