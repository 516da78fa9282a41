// What each warp instruction computes, once the scheduler has brought its lanes together.
#include <cuda_runtime.h>
#include <mma.h>

namespace emulator {
namespace {

struct Exchange {
  uint64_t value;
  int argument;
  uint64_t result;
};

template <class Visit>
void for_lanes(void* const* operands, unsigned lanes, Visit visit) {
  for (; lanes; lanes &= lanes - 1)
    visit(__builtin_ctz(lanes), *static_cast<Exchange*>(operands[__builtin_ctz(lanes)]));
}

uint64_t exchange(unsigned mask, WarpInstruction instruction, uint64_t value, int argument = 0) {
  Exchange own{value, argument, 0};
  meet(mask, instruction, &own);
  return own.result;
}

void execute_shuffle(void* const* operands, unsigned lanes) {
  for_lanes(operands, lanes, [&](int, Exchange& own) {
    own.result = lanes >> own.argument & 1 ? static_cast<Exchange*>(operands[own.argument])->value : ~uint64_t{0};
  });
}

void execute_ballot(void* const* operands, unsigned lanes) {
  unsigned votes = 0;
  for_lanes(operands, lanes, [&](int lane, Exchange& own) { votes |= own.value << lane; });
  for_lanes(operands, lanes, [&](int, Exchange& own) { own.result = votes; });
}

void execute_reduce(void* const* operands, unsigned lanes) {
  int64_t sum = 0, least = INT64_MAX, greatest = INT64_MIN;
  for_lanes(operands, lanes, [&](int, Exchange& own) {
    sum += own.value;
    least = min(least, int64_t(own.value));
    greatest = max(greatest, int64_t(own.value));
  });
  for_lanes(operands, lanes, [&](int, Exchange& own) {
    const auto reduction = static_cast<Reduction>(own.argument);
    own.result = reduction == Reduction::kSum ? sum : reduction == Reduction::kMin ? least : greatest;
  });
}

struct TileProduct {
  float* sum;
  const float *a, *b, *addend;
};

void execute_tile_product(void* const* operands, unsigned lanes) {
  if (lanes != ~0u) fail_launch("wmma needs all 32 lanes");
  constexpr int kLanesPerRow = kTileSide / kLaneElements;
  const auto held_by = [&](int lane) -> TileProduct& { return *static_cast<TileProduct*>(operands[lane]); };
  for (int lane = 0; lane < warpSize; ++lane) {
    const int row = lane / kLanesPerRow, part = lane % kLanesPerRow;
    float sums[kLaneElements] = {};
    for (int k = 0; k < kTileSide; ++k) {
      const float a = held_by(row * kLanesPerRow + k / kLaneElements).a[k % kLaneElements];
      const float* b = held_by(k * kLanesPerRow + part).b;
      for (int i = 0; i < kLaneElements; ++i) sums[i] += a * b[i];
    }
    for (int i = 0; i < kLaneElements; ++i) held_by(lane).sum[i] = sums[i] + held_by(lane).addend[i];
  }
}

}  // namespace

uint64_t shuffle_bits(unsigned mask, uint64_t bits, int source) {
  return exchange(mask, execute_shuffle, bits, source);
}
unsigned ballot(unsigned mask, bool vote) { return exchange(mask, execute_ballot, vote); }

int64_t reduce(unsigned mask, int64_t value, Reduction reduction) {
  return exchange(mask, execute_reduce, value, static_cast<int>(reduction));
}

void multiply_tiles(float* sum, const float* a, const float* b, const float* addend) {
  TileProduct own{sum, a, b, addend};
  meet(~0u, execute_tile_product, &own);
}

}  // namespace emulator
