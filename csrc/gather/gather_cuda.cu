#include "common/scatter.cuh"
#include "gather/gather.h"

namespace toothops {
namespace {

// A team owns a slot and copies its row in the widest words that the addresses allow. Bound by writing the output:
// rows that are named again come from L2.
template <class Word>
__global__ void __launch_bounds__(kRowTeamThreads) gather_rows(GatherRows op) {
  const int64_t words = op.row_bytes / sizeof(Word);
  const Word* __restrict__ values = reinterpret_cast<const Word*>(op.values);
  Word* __restrict__ out = reinterpret_cast<Word*>(op.out);
  for (int64_t slot = first_team_row(); slot < op.batch * op.slots; slot += team_row_step()) {
    const int point = checked_point(op.index[slot], op.point_count);
    const int64_t source = slot / op.slots * op.point_count + point;
#pragma unroll 4
    for (int64_t word = threadIdx.x; word < words; word += blockDim.x) {
      Word value{};
      if (point != kPadding) value = values[source * words + word];
      out[slot * words + word] = value;
    }
  }
}

template <class Word, class... Narrower>
void gather_in_widest_words(const GatherRows& op, const CudaContext& context) {
  if constexpr (sizeof...(Narrower) > 0) {
    const uintptr_t addresses = reinterpret_cast<uintptr_t>(op.values) | reinterpret_cast<uintptr_t>(op.out);
    if ((addresses | op.row_bytes) % sizeof(Word) != 0) return gather_in_widest_words<Narrower...>(op, context);
  }
  launch_row_teams(gather_rows<Word>, op.batch * op.slots, op.row_bytes / sizeof(Word), context, op);
}

template <class T>
struct SlotValue {
  const T* rows;
  int64_t channels;

  __device__ T operator()(int64_t slot, int64_t, int64_t channel) const {
    return __ldg(rows + slot * channels + channel);
  }
};

}  // namespace

void GatherRows::cuda(const CudaContext& context) const {
  gather_in_widest_words<uint4, uint2, uint32_t, uint16_t, uint8_t>(*this, context);
}

template <class T>
void ScatterRows<T>::cuda(const CudaContext& context) const {
  scatter({index, batch, slots, point_count}, channels, SlotValue<T>{rows, channels}, out, context);
}

TOOTHOPS_INSTANTIATE_CUDA(ScatterRows);

}  // namespace toothops
