// Large k, or few queries. A block owns a query: it writes every point's key to its own run of global memory, finds the
// k-th by radix selection, a byte a pass, collects what ranks no later, and sorts that, in shared memory if it fits.
// The passes over the keys and the barriers of the sort bound it.
#include "neighbors/algorithms.cuh"
#include "neighbors/best_lists.cuh"
#include "neighbors/query.cuh"

namespace toothops::gpu {
namespace {

constexpr int kThreads = 512;
constexpr int kBlocksPerSm = 2;
constexpr int kBins = 256;

// The candidates whose leading bytes, of the key and then of the index, are those fixed so far.
template <class T>
struct Prefix {
  static constexpr int kKeyBits = 8 * sizeof(T);
  Ranked<T> first{0, 0}, last = Ranked<T>::none();
  int free_bits = kKeyBits + 32;

  __device__ bool holds(const Ranked<T>& candidate) const { return !(candidate < first) && !(last < candidate); }

  __device__ uint32_t next_byte(const Ranked<T>& candidate) const {
    return (free_bits > 32 ? candidate.key >> (free_bits - 40) : candidate.index >> (free_bits - 8)) & (kBins - 1);
  }

  __device__ void fix(uint32_t byte) {
    free_bits -= 8;
    const uint32_t cleared = kBins - 1 - byte;
    if (free_bits >= 32) {
      first.key += Bits<T>{byte} << (free_bits - 32);
      last.key -= Bits<T>{cleared} << (free_bits - 32);
    } else {
      first.index += byte << free_bits;
      last.index -= cleared << free_bits;
    }
  }
};

// Calls visit(candidate) for this thread's share of the points that qualify.
template <class T, class Visit>
__device__ void for_candidates(const Bits<T>* keys, uint32_t count, Visit visit) {
#pragma unroll 4
  for (uint32_t i = threadIdx.x; i < count; i += kThreads) {
    const Ranked<T> candidate{i, keys[i]};
    if (candidate.key != Ranked<T>::none().key) visit(candidate);
  }
}

struct Crossing {
  uint32_t bin, before, inside;
};

// By one warp: the bin that holds the wanted-th candidate. It is left as it is if there are fewer.
__device__ void find_crossing(const uint32_t* bins, uint32_t wanted, Crossing& crossing) {
  constexpr int kLaneBins = kBins / kWarpSize;
  const uint32_t first = lane_id() * kLaneBins;
  uint32_t sum = 0;
  for (int i = 0; i < kLaneBins; ++i) sum += bins[first + i];
  uint32_t before = warp_inclusive_sum(sum) - sum;
  for (uint32_t bin = first; bin < first + kLaneBins; before += bins[bin++]) {
    if (before < wanted && wanted <= before + bins[bin]) crossing = {bin, before, bins[bin]};
  }
}

// A rank that exactly `wanted` candidates do not exceed, or none() if there are fewer.
template <class T>
__device__ Ranked<T> find_threshold(const Bits<T>* keys, uint32_t count, uint32_t wanted) {
  __shared__ uint32_t bins[kBins];
  __shared__ Crossing crossing;
  for (Prefix<T> prefix;;) {
    if (threadIdx.x < kBins) bins[threadIdx.x] = 0;
    __syncthreads();
    if (threadIdx.x == 0) crossing.inside = 0;
    for_candidates<T>(keys, count, [&](const Ranked<T>& candidate) {
      if (prefix.holds(candidate)) atomicAdd(&bins[prefix.next_byte(candidate)], 1u);
    });
    __syncthreads();
    if (warp_id() == 0) find_crossing(bins, wanted, crossing);
    __syncthreads();
    if (crossing.inside == 0) return Ranked<T>::none();
    prefix.fix(crossing.bin);
    wanted -= crossing.before;
    if (wanted == crossing.inside) return prefix.last;  // at the latest when the prefix is one candidate
  }
}

// A bitonic network in which every comparison ascends, so that slots past `size` need not exist.
template <class T>
__device__ void sort_entries(Ranked<T>* entries, uint32_t size) {
  const auto exchange = [&](uint32_t flip, uint32_t bit) {
    for (uint32_t pair = threadIdx.x;; pair += kThreads) {
      const uint32_t low = 2 * pair - (pair & (bit - 1)), high = low ^ flip;
      if (low >= size) break;
      if (high >= size) continue;
      const Ranked<T> a = entries[low], b = entries[high];
      if (b < a) entries[low] = b, entries[high] = a;
    }
    __syncthreads();
  };
  for (uint32_t half = 1; half < size; half *= 2) {
    exchange(2 * half - 1, half);
    for (uint32_t bit = half / 2; bit > 0; bit /= 2) exchange(bit, bit);
  }
}

template <class T>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    select_and_sort(ListMemory<T> memory, NeighborSearch<T> search, Bits<T>* all_keys) {
  __shared__ uint32_t size;
  Bits<T>* keys = all_keys + blockIdx.x * search.point_count;
  Ranked<T>* entries = memory.entries(0, 1);
  for (int64_t row = blockIdx.x; row < row_count(search); row += gridDim.x) {
    const Query<T> query(search, row);
    if (threadIdx.x == 0) size = 0;
    for (uint32_t i = threadIdx.x; i < query.point_count; i += kThreads) keys[i] = query.rank(i).key;
    const Ranked<T> threshold = find_threshold<T>(keys, query.point_count, memory.capacity);
    for_candidates<T>(keys, query.point_count, [&](const Ranked<T>& candidate) {
      if (!(threshold < candidate)) entries[atomicAdd(&size, 1u)] = candidate;
    });
    __syncthreads();
    sort_entries(entries, size);
    for (uint32_t slot = threadIdx.x; slot < search.k; slot += kThreads) {
      Ranked<T> neighbor = Ranked<T>::none();
      if (slot < size) neighbor = entries[slot];
      query.write(slot, neighbor);
    }
    __syncthreads();
  }
}

}  // namespace

template <class T>
void search_by_select(const NeighborSearch<T>& search, const CudaContext& context) {
  constexpr int64_t kKeyBudget = 1 << 26;  // fewer blocks run on a huge cloud, since each has a key for every point
  const int64_t blocks = std::min({row_count(search), int64_t{kBlocksPerSm} * device_properties().sm_count,
                                   divide_up(kKeyBudget, search.point_count)});
  launch_with_lists(select_and_sort<T>, blocks, kThreads, 1, most_neighbors(search), context, search,
                    context.scratch<Bits<T>>(blocks * search.point_count));
}

template void search_by_select(const NeighborSearch<float>&, const CudaContext&);
template void search_by_select(const NeighborSearch<double>&, const CudaContext&);

}  // namespace toothops::gpu
