#include "interpolate/interpolate.h"

#include "common/op.h"

namespace toothops {
namespace {

template <class T>
InterpolationInput<T> read_input(Call& call, const Tensor& values, const Tensor& index, const Tensor& sq_dist) {
  const int64_t batch = values.size(0), point_count = indexable(values.size(1)), channels = values.size(2);
  const int64_t query_count = index.size(1), k = indexable(index.size(2));
  return {call.read<T>(values, {batch, point_count, channels}),
          call.read<int64_t>(index, {batch, query_count, k}),
          call.read<T>(sq_dist, {batch, query_count, k}),
          batch,
          point_count,
          query_count,
          k,
          channels};
}

Tensor interpolate(Tensor values, Tensor index, Tensor sq_dist) {
  OptionalTensor out;
  for_float_type(values, [&](auto zero) {
    using T = decltype(zero);
    Call call(values);
    const auto in = read_input<T>(call, values, index, sq_dist);
    call.run(Interpolate<T>{in, call.write<T>(out, {in.batch, in.query_count, in.channels})});
  });
  return *out;
}

std::tuple<Tensor, Tensor> interpolate_backward(Tensor grad, Tensor values, Tensor index, Tensor sq_dist,
                                                bool wants_sq_dist, bool deterministic) {
  OptionalTensor grad_values, grad_sq_dist;
  for_float_type(values, [&](auto zero) {
    using T = decltype(zero);
    Call call(values);
    const auto in = read_input<T>(call, values, index, sq_dist);
    call.run(InterpolateBackward<T>{in, call.read<T>(grad, {in.batch, in.query_count, in.channels}),
                                    call.write<T>(grad_values, {in.batch, in.point_count, in.channels}),
                                    call.write_if<T>(wants_sq_dist, grad_sq_dist, {in.batch, in.query_count, in.k})},
             deterministic);
  });
  return {*grad_values, *grad_sq_dist};
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(toothops, m) {
  m.def("interpolate(Tensor values, Tensor index, Tensor sq_dist) -> Tensor");
  m.def(
      "interpolate_backward(Tensor grad, Tensor values, Tensor index, Tensor sq_dist, bool wants_sq_dist, "
      "bool deterministic) -> (Tensor, Tensor)");
}
TOOTHOPS_REGISTER(m.impl("interpolate", TORCH_BOX(&interpolate));
                  m.impl("interpolate_backward", TORCH_BOX(&interpolate_backward));)

}  // namespace toothops
