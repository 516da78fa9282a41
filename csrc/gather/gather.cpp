#include "gather/gather.h"

#include "common/op.h"

namespace toothops {
namespace {

// An index of shape (batch, ...), and the shape (batch, ..., channels) of its rows.
struct Slots {
  Slots(Call& call, const Tensor& index_tensor, int64_t batch, int64_t channels)
      : shape(index_tensor.sizes().begin(), index_tensor.sizes().end()) {
    shape.at(0) = batch;
    index = call.read<int64_t>(index_tensor, shape);
    per_cloud = batch ? index_tensor.numel() / batch : 0;
    shape.push_back(channels);
  }

  std::vector<int64_t> shape;
  const int64_t* index;
  int64_t per_cloud;
};

Tensor gather_rows(Tensor values, Tensor index) {
  const int64_t batch = values.size(0), point_count = indexable(values.size(1)), channels = values.size(2);
  const int64_t row_bytes = channels * values.element_size();
  Call call(values);
  const Slots slots(call, index, batch, channels);
  int32_t dtype;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_dtype(values.get(), &dtype));
  const Tensor out = call.allocate(slots.shape, dtype);
  call.run(GatherRows{static_cast<const char*>(call.read_bytes(values, {batch, point_count, channels})), slots.index,
                      batch, point_count, slots.per_cloud, row_bytes, static_cast<char*>(out.mutable_data_ptr())});
  return out;
}

Tensor scatter_rows(Tensor rows, Tensor index, int64_t point_count, bool deterministic) {
  const int64_t batch = rows.size(0), channels = rows.size(rows.dim() - 1);
  OptionalTensor out;
  for_float_type(rows, [&](auto zero) {
    using T = decltype(zero);
    Call call(rows);
    const Slots slots(call, index, batch, channels);
    call.run(ScatterRows<T>{call.read<T>(rows, slots.shape), slots.index, batch, indexable(point_count),
                            slots.per_cloud, channels, call.write<T>(out, {batch, point_count, channels})},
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
