#include "assign/assign.h"

#include "common/op.h"

namespace toothops {
namespace {

Tensor assign(Tensor cost) {
  const int64_t batch = cost.size(0), asked = indexable(cost.size(1)), offered = indexable(cost.size(2));
  // Each row takes a search, so the shorter side serves as the rows.
  const bool by_column = asked > offered;
  const int64_t rows = std::min(asked, offered), columns = std::max(asked, offered);
  const Tensor wide = by_column ? torch::stable::transpose(cost, 1, 2) : cost;
  OptionalTensor index;
  for_float_type(cost, [&](auto zero) {
    using T = decltype(zero);
    Call call(cost);
    call.run(Assignment<T>{call.read<T>(wide, {batch, rows, columns}), batch, rows, columns, by_column,
                           call.write<int64_t>(index, {batch, asked})});
  });
  return *index;
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(toothops, m) { m.def("assign(Tensor cost) -> Tensor"); }
TOOTHOPS_REGISTER(m.impl("assign", TORCH_BOX(&assign));)

}  // namespace toothops
