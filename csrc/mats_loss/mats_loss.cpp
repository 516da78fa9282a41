#include "mats_loss/mats_loss.h"

#include "common/op.h"
#include "mats_loss/mats_terms.h"

namespace toothops {
namespace {

template <class T>
MatsInput<T> read_input(Call& call, const Tensor& logits, const Tensor& features, const Tensor& prototypes,
                        const OptionalTensor& labels, const OptionalTensor& lengths, double threshold,
                        int64_t similarity) {
  const int64_t batch = logits.size(0), point_count = indexable(logits.size(1));
  const int64_t classes = indexable(logits.size(2)), width = indexable(features.size(2));
  STD_TORCH_CHECK(classes >= 1 && width >= 1, "mats_sums: needs at least one class and one feature");
  STD_TORCH_CHECK(similarity >= 0 && similarity <= int64_t(Similarity::clamp), "mats_sums: unknown similarity");
  return {call.read<T>(logits, {batch, point_count, classes}),
          call.read<T>(features, {batch, point_count, width}),
          call.read<T>(prototypes, {classes, width}),
          call.read<int64_t>(labels, {batch, point_count}),
          call.read<int64_t>(lengths, {batch}),
          batch,
          point_count,
          classes,
          width,
          static_cast<T>(threshold),
          static_cast<Similarity>(similarity),
          nullptr};
}

std::tuple<Tensor, Tensor> mats_sums(Tensor logits, Tensor features, Tensor prototypes, OptionalTensor labels,
                                     OptionalTensor lengths, double threshold, int64_t similarity) {
  OptionalTensor sums, cosines;
  for_float_type(logits, [&](auto zero) {
    using T = decltype(zero);
    Call call(logits);
    auto in = read_input<T>(call, logits, features, prototypes, labels, lengths, threshold, similarity);
    in.cosines = call.write_if<T>(logits.is_cpu(), cosines, {in.batch, in.point_count + kSpareRows, in.classes});
    // These sums decide every gradient, so their order is always fixed.
    call.run(MatsSums<T>{in, call.write<T>(sums, {in.batch, kClassShares + in.classes})}, true);
  });
  return {*sums, *cosines};
}

std::tuple<Tensor, Tensor> mats_sums_backward(Tensor grad, Tensor cosines, Tensor logits, Tensor features,
                                              Tensor prototypes, OptionalTensor labels, OptionalTensor lengths,
                                              double threshold, int64_t similarity, bool shared) {
  OptionalTensor grad_logits, grad_features;
  for_float_type(logits, [&](auto zero) {
    using T = decltype(zero);
    Call call(logits);
    auto in = read_input<T>(call, logits, features, prototypes, labels, lengths, threshold, similarity);
    STD_TORCH_CHECK(!shared || in.width == in.classes, "mats_sums_backward: the features are not the logits");
    if (logits.is_cpu())
      in.cosines = const_cast<T*>(call.read<T>(cosines, {in.batch, in.point_count + kSpareRows, in.classes}));
    call.run(MatsSumsBackward<T>{in, call.read<T>(grad, {in.batch, kClassShares + in.classes}),
                                 call.write<T>(grad_logits, {in.batch, in.point_count, in.classes}),
                                 call.write_if<T>(!shared, grad_features, {in.batch, in.point_count, in.width})});
  });
  return {*grad_logits, *grad_features};
}

std::tuple<Tensor, Tensor> mats_terms(Tensor sums, OptionalTensor lengths, Tensor prior, int64_t point_count,
                                      double alpha, double beta, double gamma) {
  const int64_t batch = sums.size(0), columns = sums.size(1), classes = columns - kClassShares;
  const bool per_cloud = prior.dim() == 2;
  OptionalTensor parts, jacobian;
  for_float_type(sums, [&](auto zero) {
    using T = decltype(zero);
    Call call(sums);
    call.run(EachItem<MatsTerms<T>>{{call.read<T>(sums, {batch, columns}), call.read<int64_t>(lengths, {batch}),
                                     per_cloud ? call.read<T>(prior, {batch, classes}) : call.read<T>(prior, {classes}),
                                     per_cloud, batch, point_count, classes, alpha, beta, gamma,
                                     call.write<T>(parts, {kMatsTerms, columns}),
                                     call.write<T>(jacobian, {kMatsTerms, batch, columns})}});
  });
  return {*parts, *jacobian};
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(toothops, m) {
  m.def(
      "mats_terms(Tensor sums, Tensor? lengths, Tensor prior, SymInt point_count, float alpha, float beta, float "
      "gamma) -> (Tensor, Tensor)");
  m.def(
      "mats_sums(Tensor logits, Tensor features, Tensor prototypes, Tensor? labels, Tensor? lengths, float threshold, "
      "int similarity) -> (Tensor, Tensor)");
  m.def(
      "mats_sums_backward(Tensor grad, Tensor cosines, Tensor logits, Tensor features, Tensor prototypes, "
      "Tensor? labels, Tensor? lengths, float threshold, int similarity, bool shared) -> (Tensor, Tensor)");
}
TOOTHOPS_REGISTER(m.impl("mats_sums", TORCH_BOX(&mats_sums)); m.impl("mats_terms", TORCH_BOX(&mats_terms));
                  m.impl("mats_sums_backward", TORCH_BOX(&mats_sums_backward));)

}  // namespace toothops
