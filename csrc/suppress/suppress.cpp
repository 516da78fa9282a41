#include "suppress/suppress.h"

#include "common/op.h"

namespace toothops {
namespace {

Tensor suppress(Tensor centers, Tensor scores, double sq_radius) {
  const int64_t batch = centers.size(0), count = indexable(centers.size(1)), channels = centers.size(2);
  STD_TORCH_CHECK(channels >= 3, "suppress: needs at least 3 channels");
  OptionalTensor keep;
  for_float_type(centers, [&](auto zero) {
    using T = decltype(zero);
    Call call(centers);
    call.run(Suppression<T>{call.read<T>(centers, {batch, count, channels}), call.read<T>(scores, {batch, count}),
                            batch, count, channels, static_cast<T>(sq_radius), call.write<bool>(keep, {batch, count})});
  });
  return *keep;
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(toothops, m) {
  m.def("suppress(Tensor centers, Tensor scores, float sq_radius) -> Tensor");
}
TOOTHOPS_REGISTER(m.impl("suppress", TORCH_BOX(&suppress));)

}  // namespace toothops
