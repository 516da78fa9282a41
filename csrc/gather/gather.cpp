#include "gather/gather.h"

#include "common/op.h"

namespace toothops {
namespace {

Tensor gather_rows(Tensor values, Tensor index) {
  const int64_t batch = values.size(0), point_count = indexable(values.size(1)), channels = values.size(2);
  const int64_t slots = index.size(1), row_bytes = channels * values.element_size();
  Call call(values);
  const Tensor out = call.allocate({batch, slots, channels}, values.scalar_type());
  call.run(GatherRows{static_cast<const char*>(call.read_bytes(values, {batch, point_count, channels})),
                      call.read<int64_t>(index, {batch, slots}), batch, point_count, slots, row_bytes,
                      static_cast<char*>(out.mutable_data_ptr())});
  return out;
}

Tensor scatter_rows(Tensor rows, Tensor index, int64_t point_count, bool deterministic) {
  const int64_t batch = rows.size(0), slots = rows.size(1), channels = rows.size(2);
  OptionalTensor out;
  for_float_type(rows, [&](auto zero) {
    using T = decltype(zero);
    Call call(rows);
    call.run(
        ScatterRows<T>{call.read<T>(rows, {batch, slots, channels}), call.read<int64_t>(index, {batch, slots}), batch,
                       indexable(point_count), slots, channels, call.write<T>(out, {batch, point_count, channels})},
        deterministic);
  });
  return *out;
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(toothops, m) {
  m.def("gather_rows(Tensor values, Tensor index) -> Tensor");
  m.def("scatter_rows(Tensor rows, Tensor index, SymInt point_count, bool deterministic) -> Tensor");
}
TOOTHOPS_REGISTER(m.impl("gather_rows", TORCH_BOX(&gather_rows)); m.impl("scatter_rows", TORCH_BOX(&scatter_rows));)

}  // namespace toothops
