#include "fps/fps.h"

#include "common/op.h"

namespace toothops {
namespace {

Tensor farthest_points(Tensor points, OptionalTensor lengths, OptionalTensor start, int64_t count) {
  const int64_t batch = points.size(0), point_count = indexable(points.size(1)), channels = points.size(2);
  STD_TORCH_CHECK(channels >= 3, "farthest_points: needs at least 3 channels");
  OptionalTensor index;
  for_float_type(points, [&](auto zero) {
    using T = decltype(zero);
    Call call(points);
    call.run(FarthestPoints<T>{call.read<T>(points, {batch, point_count, channels}),
                               call.read<int64_t>(lengths, {batch}), call.read<int64_t>(start, {batch}), batch,
                               point_count, channels, indexable(count), call.write<int64_t>(index, {batch, count})});
  });
  return *index;
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(toothops, m) {
  m.def("farthest_points(Tensor points, Tensor? lengths, Tensor? start, SymInt count) -> Tensor");
}
TOOTHOPS_REGISTER(m.impl("farthest_points", TORCH_BOX(&farthest_points));)

}  // namespace toothops
