#include "batch_norm/batch_norm.h"

#include "common/op.h"

namespace toothops {
namespace {

std::tuple<Tensor, Tensor> fold_norm(Tensor gain, Tensor bias, OptionalTensor moments, OptionalTensor mean,
                                     OptionalTensor variance, double eps) {
  STD_TORCH_CHECK(moments || (mean && variance), "fold_norm: needs moments, or a mean and a variance");
  const int64_t channels = gain.size(0);
  OptionalTensor affine, statistics;
  for_float_type(gain, [&](auto zero) {
    using T = decltype(zero);
    Call call(gain);
    call.run(EachItem<FoldNorm<T>>{{call.read<double>(moments, {3, channels}), call.read<T>(mean, {channels}),
                                    call.read<T>(variance, {channels}), call.read<T>(gain, {channels}),
                                    call.read<T>(bias, {channels}), eps, channels, call.write<T>(affine, {2, channels}),
                                    call.write<double>(statistics, {3, channels})}});
  });
  return {*affine, *statistics};
}

std::tuple<Tensor, Tensor, Tensor> fold_norm_backward(Tensor gain, Tensor sums, Tensor statistics, double eps) {
  const int64_t channels = gain.size(0);
  OptionalTensor grad_gain, grad_bias, correction;
  for_float_type(gain, [&](auto zero) {
    using T = decltype(zero);
    Call call(gain);
    call.run(EachItem<FoldNormBackward<T>>{
        {call.read<double>(sums, {2, channels}), call.read<double>(statistics, {3, channels}),
         call.read<T>(gain, {channels}), eps, channels, call.write<T>(grad_gain, {channels}),
         call.write<T>(grad_bias, {channels}), call.write<T>(correction, {2, channels})}});
  });
  return {*grad_gain, *grad_bias, *correction};
}

void track_norm(Tensor mean, Tensor variance, Tensor statistics, Tensor batches, double momentum) {
  STD_TORCH_CHECK(mean.is_contiguous() && variance.is_contiguous(), "track_norm: the buffers must be contiguous");
  const int64_t channels = mean.size(0);
  for_float_type(mean, [&](auto zero) {
    using T = decltype(zero);
    Call call(mean);
    call.read<T>(mean, {channels}), call.read<T>(variance, {channels});
    call.run(EachItem<TrackNorm<T>>{{call.read<double>(statistics, {3, channels}), call.read<int64_t>(batches, {}),
                                     momentum, channels, static_cast<T*>(mean.mutable_data_ptr()),
                                     static_cast<T*>(variance.mutable_data_ptr())}});
  });
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(toothops, m) {
  m.def(
      "fold_norm(Tensor gain, Tensor bias, Tensor? moments, Tensor? mean, Tensor? variance, float eps) "
      "-> (Tensor, Tensor)");
  m.def("fold_norm_backward(Tensor gain, Tensor sums, Tensor statistics, float eps) -> (Tensor, Tensor, Tensor)");
  m.def("track_norm(Tensor(a!) mean, Tensor(b!) variance, Tensor statistics, Tensor batches, float momentum) -> ()");
}
TOOTHOPS_REGISTER(m.impl("fold_norm", TORCH_BOX(&fold_norm));
                  m.impl("fold_norm_backward", TORCH_BOX(&fold_norm_backward));
                  m.impl("track_norm", TORCH_BOX(&track_norm));)

}  // namespace toothops
