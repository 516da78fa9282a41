#include "group_votes/group_votes.h"

#include "common/op.h"

namespace toothops {
namespace {

Tensor group_votes(Tensor centers, Tensor votes, Tensor features, Tensor index) {
  const int64_t batch = votes.size(0), vote_count = indexable(votes.size(1)), channels = features.size(2);
  const int64_t center_count = centers.size(1), k = indexable(index.size(2));
  OptionalTensor values;
  for_float_type(votes, [&](auto zero) {
    using T = decltype(zero);
    Call call(votes);
    call.run(GroupVotes<T>{call.read<T>(centers, {batch, center_count, 3}), call.read<T>(votes, {batch, vote_count, 3}),
                           call.read<T>(features, {batch, vote_count, channels}),
                           call.read<int64_t>(index, {batch, center_count, k}), batch, center_count, vote_count, k,
                           channels, call.write<T>(values, {batch, center_count, k, 3 + channels})});
  });
  return *values;
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(toothops, m) {
  m.def("group_votes(Tensor centers, Tensor votes, Tensor features, Tensor index) -> Tensor");
}
TOOTHOPS_REGISTER(m.impl("group_votes", TORCH_BOX(&group_votes));)

}  // namespace toothops
