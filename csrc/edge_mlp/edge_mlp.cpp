#include "edge_mlp/edge_mlp.h"

#include "common/op.h"

namespace toothops {
namespace {

using Tensor2 = std::tuple<Tensor, Tensor>;
using Tensor3 = std::tuple<Tensor, Tensor, Tensor>;
using Tensor4 = std::tuple<Tensor, Tensor, Tensor, Tensor>;

Activation to_activation(int64_t code) {
  STD_TORCH_CHECK(code >= 0 && code <= int64_t(Activation::mish), "edge_mlp: unknown activation");
  return static_cast<Activation>(code);
}

template <class T>
Edges<T> read_edges(Call& call, const Tensor& source, const OptionalTensor& center, const Tensor& index) {
  const int64_t batch = index.size(0), rows = index.size(1), k = indexable(index.size(2));
  const int64_t channels = indexable(source.size(source.dim() - 1));
  const int64_t point_count = center ? indexable(source.size(1)) : INT32_MAX;
  STD_TORCH_CHECK(channels >= 1, "edge_mlp: needs at least one channel");
  return {
      center ? call.read<T>(source, {batch, point_count, channels}) : call.read<T>(source, {batch, rows, k, channels}),
      call.read<T>(center, {batch, rows, channels}),
      call.read<int64_t>(index, {batch, rows, k}),
      batch,
      point_count,
      rows,
      k,
      channels};
}

template <class T>
Extremes<T> read_extremes(Call& call, const Tensor& values, const Tensor& slots, const Tensor& affine,
                          int64_t activation) {
  const int64_t batch = values.size(0), rows = values.size(1), sides = values.size(2), channels = values.size(3);
  STD_TORCH_CHECK(sides == 1 || sides == 2, "edge_activate: needs one or two sides");
  return {call.read<T>(values, {batch, rows, sides, channels}),
          call.read<int32_t>(slots, {batch, rows, sides, channels}),
          call.read<T>(affine, {2, channels}),
          to_activation(activation),
          batch * rows,
          sides,
          channels};
}

template <class T>
EdgeGradient<T> read_gradient(Call& call, const Edges<T>& in, int64_t channels, const OptionalTensor& direct,
                              const OptionalTensor& winners, const OptionalTensor& correction) {
  return {winners ? call.read<T>(direct, {in.batch, in.rows, channels})
                  : call.read<T>(direct, {in.batch, in.rows, in.k, channels}),
          call.read<int32_t>(winners, {in.batch, in.rows, channels}), call.read<T>(correction, {2, channels})};
}

// Returns (extremes if there are signs, else the stored z if there is a weight; slots; moments).
Tensor3 edge_forward(Tensor source, OptionalTensor center, Tensor index, OptionalTensor affine, int64_t activation,
                     OptionalTensor weight, OptionalTensor signs, bool wants_moments, bool deterministic) {
  STD_TORCH_CHECK(bool(affine) == bool(weight) && (weight || center), "edge_forward: a weight comes with an affine");
  OptionalTensor values, slots, moments;
  for_float_type(source, [&](auto zero) {
    using T = decltype(zero);
    Call call(source);
    const auto in = read_edges<T>(call, source, center, index);
    const int64_t width = weight ? indexable(weight->size(0)) : in.channels, sides = signs ? signs->size(0) : 0;
    STD_TORCH_CHECK(width >= 1 && sides <= 2 && bool(signs) == bool(sides), "edge_forward: bad weight or signs");
    T* out = signs ? call.write<T>(values, {in.batch, in.rows, sides, width})
                   : call.write_if<T>(bool(weight), values, {in.batch, in.rows, in.k, width});
    call.run(EdgeForward<T>{in, call.read<T>(affine, {2, in.channels}), to_activation(activation),
                            call.read<T>(weight, {width, in.channels}), width, call.read<T>(signs, {sides, width}),
                            sides, signs ? nullptr : out, signs ? out : nullptr,
                            call.write_if<int32_t>(bool(signs), slots, {in.batch, in.rows, sides, width}),
                            call.write_if<double>(wants_moments, moments, {3, width})},
             deterministic);
  });
  return {*values, *slots, *moments};
}

Tensor edge_activate(Tensor extremes, Tensor slots, Tensor affine, int64_t activation) {
  OptionalTensor out;
  for_float_type(extremes, [&](auto zero) {
    using T = decltype(zero);
    Call call(extremes);
    const auto in = read_extremes<T>(call, extremes, slots, affine, activation);
    call.run(EdgeActivate<T>{in, call.write<T>(out, {extremes.size(0), extremes.size(1), in.channels})});
  });
  return *out;
}

Tensor3 edge_activate_backward(Tensor grad, Tensor extremes, Tensor slots, Tensor affine, int64_t activation,
                               bool deterministic) {
  OptionalTensor grad_winners, winners, sums;
  for_float_type(extremes, [&](auto zero) {
    using T = decltype(zero);
    Call call(extremes);
    const auto in = read_extremes<T>(call, extremes, slots, affine, activation);
    const std::vector<int64_t> shape = {extremes.size(0), extremes.size(1), in.channels};
    call.run(EdgeActivateBackward<T>{in, call.read<T>(grad, shape), call.write<T>(grad_winners, shape),
                                     call.write<int32_t>(winners, shape), call.write<double>(sums, {2, in.channels})},
             deterministic);
  });
  return {*grad_winners, *winners, *sums};
}

Tensor4 edge_linear_backward(Tensor source, OptionalTensor center, Tensor index, Tensor affine, int64_t activation,
                             Tensor weight, Tensor direct, OptionalTensor winners, OptionalTensor correction,
                             OptionalTensor stored, bool deterministic) {
  STD_TORCH_CHECK(bool(winners) != bool(stored), "edge_linear_backward: needs either winners or the stored layer");
  OptionalTensor grad_source, grad_center, grad_weight, sums;
  for_float_type(source, [&](auto zero) {
    using T = decltype(zero);
    Call call(source);
    const auto in = read_edges<T>(call, source, center, index);
    const int64_t width = indexable(weight.size(0));
    call.run(EdgeLinearBackward<T>{in, call.read<T>(affine, {2, in.channels}), to_activation(activation),
                                   call.read<T>(weight, {width, in.channels}), width,
                                   read_gradient(call, in, width, direct, winners, correction),
                                   call.read<T>(stored, {in.batch, in.rows, in.k, width}),
                                   center ? call.write<T>(grad_source, {in.batch, in.point_count, in.channels})
                                          : call.write<T>(grad_source, {in.batch, in.rows, in.k, in.channels}),
                                   call.write_if<T>(bool(center), grad_center, {in.batch, in.rows, in.channels}),
                                   call.write<T>(grad_weight, {width, in.channels}),
                                   call.write<double>(sums, {2, in.channels})},
             deterministic);
  });
  return {*grad_source, *grad_center, *grad_weight, *sums};
}

Tensor2 edge_gather_backward(Tensor source, Tensor center, Tensor index, OptionalTensor direct, OptionalTensor winners,
                             OptionalTensor correction, bool deterministic) {
  STD_TORCH_CHECK(bool(direct) == bool(winners), "edge_gather_backward: a gradient comes with its winners");
  OptionalTensor grad_source, grad_center;
  for_float_type(source, [&](auto zero) {
    using T = decltype(zero);
    Call call(source);
    const auto in = read_edges<T>(call, source, center, index);
    call.run(EdgeGatherBackward<T>{in, read_gradient(call, in, in.channels, direct, winners, correction),
                                   call.write<T>(grad_source, {in.batch, in.point_count, in.channels}),
                                   call.write<T>(grad_center, {in.batch, in.rows, in.channels})},
             deterministic);
  });
  return {*grad_source, *grad_center};
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(toothops, m) {
  m.def(
      "edge_forward(Tensor source, Tensor? center, Tensor index, Tensor? affine, int activation, Tensor? weight, "
      "Tensor? signs, bool wants_moments, bool deterministic) -> (Tensor, Tensor, Tensor)");
  m.def("edge_activate(Tensor extremes, Tensor slots, Tensor affine, int activation) -> Tensor");
  m.def(
      "edge_activate_backward(Tensor grad, Tensor extremes, Tensor slots, Tensor affine, int activation, "
      "bool deterministic) -> (Tensor, Tensor, Tensor)");
  m.def(
      "edge_linear_backward(Tensor source, Tensor? center, Tensor index, Tensor affine, int activation, Tensor weight, "
      "Tensor direct, Tensor? winners, Tensor? correction, Tensor? stored, bool deterministic) "
      "-> (Tensor, Tensor, Tensor, Tensor)");
  m.def(
      "edge_gather_backward(Tensor source, Tensor center, Tensor index, Tensor? direct, Tensor? winners, "
      "Tensor? correction, bool deterministic) -> (Tensor, Tensor)");
}
TOOTHOPS_REGISTER(m.impl("edge_forward", TORCH_BOX(&edge_forward)); m.impl("edge_activate", TORCH_BOX(&edge_activate));
                  m.impl("edge_activate_backward", TORCH_BOX(&edge_activate_backward));
                  m.impl("edge_linear_backward", TORCH_BOX(&edge_linear_backward));
                  m.impl("edge_gather_backward", TORCH_BOX(&edge_gather_backward));)

}  // namespace toothops
