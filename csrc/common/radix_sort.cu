// Least significant digit first, 8 bits a pass. A block owns a run of one segment and each warp a run of the block's,
// so that ranking by (digit, block, warp, lane) is stable. Keys move between two global buffers; only counters live in
// shared memory. Long segments are bound by the scattered stores, short ones by launches, so a segment that one block
// owns takes all its passes in one launch.
#include "common/launch.cuh"
#include "common/radix_sort.cuh"
#include "common/warp.cuh"

namespace toothops {
namespace {

constexpr int kDigitBits = 8;
constexpr int kDigits = 1 << kDigitBits;
constexpr int kMostThreads = 1024;
constexpr int kMostParts = 128;  // every block reads the counts of all the blocks of its segment

template <class Key>
struct Pass {
  Key *keys, *next_keys;
  uint32_t *order, *next_order;  // `order` is not read in the first pass
  uint32_t* part_counts;         // (segments, parts, kDigits); unused when a segment is one part
  int64_t length, warp_run;
  int parts, shift;

  __host__ __device__ void advance() {
    *this = {next_keys, keys, next_order, order, part_counts, length, warp_run, parts, shift + kDigitBits};
  }
  __device__ int digit(Key key) const { return static_cast<int>(key >> shift) & (kDigits - 1); }
  __device__ int64_t segment_start() const { return blockIdx.x / parts * length; }
  __device__ int64_t run_begin() const {
    return (blockIdx.x % parts * (blockDim.x / kWarpSize) + warp_id()) * warp_run;
  }
  __device__ int64_t run_end() const { return min(run_begin() + warp_run, length); }
};

template <class Key>
__device__ void count_run(const Pass<Key>& pass, uint32_t* counts) {
  const Key* keys = pass.keys + pass.segment_start();
  const int64_t end = pass.run_end();
#pragma unroll 4
  for (int64_t i = pass.run_begin() + lane_id(); i < end; i += kWarpSize) atomicAdd(&counts[pass.digit(keys[i])], 1u);
}

template <class Key>
__global__ void __launch_bounds__(kMostThreads) count_digits(Pass<Key> pass) {
  __shared__ uint32_t counts[kDigits];
  if (threadIdx.x < kDigits) counts[threadIdx.x] = 0;
  __syncthreads();
  count_run(pass, counts);
  __syncthreads();
  if (threadIdx.x < kDigits) pass.part_counts[int64_t{blockIdx.x} * kDigits + threadIdx.x] = counts[threadIdx.x];
}

// Turns each warp's count of each digit into the place of its first key with that digit. Thread d handles digit d.
template <class Key>
__device__ void counts_to_places(const Pass<Key>& pass, uint32_t* counters) {
  __shared__ uint32_t group_totals[kDigits / kWarpSize];
  const int digit = threadIdx.x, warps = blockDim.x / kWarpSize;
  uint32_t place = 0;
  if (digit < kDigits) {
    uint32_t total = 0;
    if (pass.parts == 1) {
      for (int warp = 0; warp < warps; ++warp) total += counters[warp * kDigits + digit];
    } else {
      const int own_part = blockIdx.x % pass.parts;
      const uint32_t* counts = pass.part_counts + int64_t{blockIdx.x - own_part} * kDigits + digit;
      for (int part = 0; part < pass.parts; ++part) {
        total += counts[part * kDigits];
        if (part < own_part) place = total;
      }
    }
    const uint32_t through = warp_inclusive_sum(total);
    place += through - total;
    if (lane_id() == kWarpSize - 1) group_totals[warp_id()] = through;
  }
  __syncthreads();
  if (digit < kDigits) {
    for (int group = 0; group < warp_id(); ++group) place += group_totals[group];
    for (int warp = 0; warp < warps; ++warp) {
      const uint32_t count = counters[warp * kDigits + digit];
      counters[warp * kDigits + digit] = place;
      place += count;
    }
  }
  __syncthreads();
}

// One vote a bit: unlike __match_any_sync, its time does not grow with the number of different digits.
__device__ unsigned lanes_with_same_digit(int digit, bool present) {
  unsigned lanes = __ballot_sync(kFullWarp, present);
#pragma unroll
  for (int bit = 0; bit < kDigitBits; ++bit) {
    const bool set = digit >> bit & 1;
    const unsigned votes = __ballot_sync(kFullWarp, set);
    lanes &= set ? votes : ~votes;
  }
  return lanes;
}

template <class Key>
__device__ void move_run(const Pass<Key>& pass, uint32_t* places) {
  const int64_t start = pass.segment_start(), end = pass.run_end();
  for (int64_t first = pass.run_begin(); first < end; first += kWarpSize) {
    const int64_t i = first + lane_id();
    const bool present = i < end;
    const Key key = present ? pass.keys[start + i] : 0;
    const uint32_t origin = present && pass.shift > 0 ? pass.order[start + i] : static_cast<uint32_t>(i);
    const int digit = pass.digit(key);
    const unsigned peers = lanes_with_same_digit(digit, present);
    const uint32_t place = places[digit] + __popc(peers & lanes_below());
    __syncwarp();
    if (present) {
      pass.next_keys[start + place] = key;
      pass.next_order[start + place] = origin;
      if (peers >> lane_id() == 1) places[digit] = place + 1;
    }
    __syncwarp();
  }
}

template <class Key>
__global__ void __launch_bounds__(kMostThreads, 1) move_keys(Pass<Key> pass, int passes) {
  uint32_t* counters = dynamic_smem<uint32_t>();
  uint32_t* own = counters + warp_id() * kDigits;
  for (; passes > 0; --passes, pass.advance()) {
    for (int digit = lane_id(); digit < kDigits; digit += kWarpSize) own[digit] = 0;
    __syncwarp();
    count_run(pass, own);
    __syncthreads();
    counts_to_places(pass, counters);
    move_run(pass, own);
    __syncthreads();
  }
}

}  // namespace

template <class Key>
SortedKeys<Key> radix_sort(Key* keys, int64_t segments, int64_t length, int bits, const CudaContext& context) {
  const int64_t count = segments * length;
  if (count == 0) return {keys, nullptr};

  // These sizes are reasoned, not measured on hardware.
  const int64_t parts_to_fill = std::min<int64_t>(divide_up(2 * device_properties().sm_count, segments), kMostParts);
  const int64_t parts_wanted = length <= 4096 ? 1 : std::min(divide_up(length, 2048), parts_to_fill);
  const int parts = std::clamp(setting("sort_parts", static_cast<int>(parts_wanted)), 1, kMostParts);
  const int64_t warps =
      std::clamp<int64_t>(divide_up(length, parts * 4 * kWarpSize), kDigits / kWarpSize, kMostThreads / kWarpSize);
  const int64_t warp_run = divide_up(length, parts * warps * kWarpSize) * kWarpSize;

  uint32_t* orders = context.scratch<uint32_t>(2 * count);
  uint32_t* part_counts = parts > 1 ? context.scratch<uint32_t>(segments * parts * kDigits) : nullptr;
  Pass<Key> pass{keys, context.scratch<Key>(count), orders, orders + count, part_counts, length, warp_run, parts, 0};
  const unsigned blocks = segments * parts, threads = warps * kWarpSize;
  const size_t shared_bytes = warps * kDigits * sizeof(uint32_t);
  const int passes = divide_up(std::max(bits, 1), kDigitBits);

  if (parts == 1) launch(move_keys<Key>, blocks, threads, shared_bytes, context, pass, passes);
  for (int i = 0; i < passes; ++i, pass.advance()) {
    if (parts == 1) continue;
    launch(count_digits<Key>, blocks, threads, 0, context, pass);
    launch(move_keys<Key>, blocks, threads, shared_bytes, context, pass, 1);
  }
  return {pass.keys, pass.order};
}

template SortedKeys<uint32_t> radix_sort(uint32_t*, int64_t, int64_t, int, const CudaContext&);
template SortedKeys<uint64_t> radix_sort(uint64_t*, int64_t, int64_t, int, const CudaContext&);

}  // namespace toothops
