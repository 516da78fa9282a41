// The best candidates so far, kept in order by a warp. Both lists are used alike, by all 32 lanes together:
//   offer(candidate)   each lane brings one, or Ranked::none(); no point is offered twice
//   limit              the same in every lane: only what ranks before it can still get in
//   at(slot)           for slot = lane, lane + 32, ...; none() past the end
#pragma once

#include "common/launch.cuh"
#include "common/ranked.cuh"

namespace toothops::gpu {

// Where the lists of a launch live.
template <class T>
struct ListMemory {
  uint32_t capacity;
  Ranked<T>* global;  // (blocks, lists a block, capacity), or null for dynamic shared memory

  // Of list number `list` among the block's `lists`.
  __device__ Ranked<T>* entries(int list, int lists) const {
    if (global) return global + (int64_t{blockIdx.x} * lists + list) * capacity;
    return dynamic_smem<Ranked<T>>() + list * capacity;
  }
};

// Up to 32 entries, one a lane.
template <class T>
class RegisterList {
 public:
  Ranked<T> limit = Ranked<T>::none();

  __device__ RegisterList(const ListMemory<T>& memory, int, int) : capacity_(memory.capacity) {}

  __device__ void offer(const Ranked<T>& candidate) {
    constexpr int kMostSingleInserts = 10;  // a sort and a merge take about as many instructions
    unsigned lanes = __ballot_sync(kFullWarp, candidate < limit);
    if (!lanes) return;
    if (__popc(lanes) > kMostSingleInserts) {
      merge(candidate);
    } else {
      for (; lanes; lanes &= lanes - 1) insert(candidate.from_lane(first_lane(lanes)));
    }
    limit = entry_.from_lane(capacity_ - 1);
  }

  __device__ Ranked<T> at(uint32_t slot) const { return slot < capacity_ ? entry_ : Ranked<T>::none(); }

 private:
  __device__ void insert(const Ranked<T>& candidate) {
    const Ranked<T> previous = entry_.from_lane(max(lane_id() - 1, 0));
    if (candidate < entry_) entry_ = lane_id() > 0 && candidate < previous ? previous : candidate;
  }

  // One step of a bitonic network: of two lanes, the one with `bit` clear keeps the lesser.
  __device__ static void exchange(Ranked<T>& own, int flip, int bit) {
    const Ranked<T> other = own.from_lane(lane_id() ^ flip);
    if ((other < own) == !(lane_id() & bit)) own = other;
  }

  __device__ void merge(Ranked<T> candidate) {
#pragma unroll
    for (int half = 1; half < kWarpSize; half *= 2) {
      exchange(candidate, 2 * half - 1, half);
#pragma unroll
      for (int bit = half / 2; bit > 0; bit /= 2) exchange(candidate, bit, bit);
    }
    // The lesser of an ascending and a descending run holds the best 32 of both, as a bitonic sequence.
    const Ranked<T> reversed = candidate.from_lane(kWarpSize - 1 - lane_id());
    if (reversed < entry_) entry_ = reversed;
#pragma unroll
    for (int bit = kWarpSize / 2; bit > 0; bit /= 2) exchange(entry_, bit, bit);
  }

  Ranked<T> entry_ = Ranked<T>::none();
  uint32_t capacity_;
};

// Any number of entries, in shared or global memory. Candidates find their places by bisection, and only the entries
// behind the first of them move, which are few when candidates come roughly nearest first.
template <class T>
class MemoryList {
 public:
  Ranked<T> limit = Ranked<T>::none();

  __device__ MemoryList(const ListMemory<T>& memory, int list, int lists)
      : entries_(memory.entries(list, lists)), capacity_(memory.capacity) {}

  __device__ void offer(const Ranked<T>& candidate) {
    const bool wanted = candidate < limit;
    const unsigned lanes = __ballot_sync(kFullWarp, wanted);
    if (!lanes) return;
    uint32_t place = wanted ? entries_before(candidate) : 0;
    for (unsigned rest = lanes; rest; rest &= rest - 1) place += candidate.from_lane(first_lane(rest)) < candidate;
    if (!wanted) place = kNoIndex;
    size_ = min(size_ + __popc(lanes), capacity_);
    make_room(place);
    if (place < size_) entries_[place] = candidate;
    __syncwarp();
    if (size_ == capacity_) limit = entries_[capacity_ - 1];
  }

  __device__ Ranked<T> at(uint32_t slot) const {
    if (slot >= size_) return Ranked<T>::none();
    return entries_[slot];
  }

 private:
  __device__ uint32_t entries_before(const Ranked<T>& candidate) const {
    uint32_t low = 0;
    for (uint32_t high = size_; low < high;) {
      const uint32_t middle = (low + high) / 2;
      if (entries_[middle] < candidate) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  // From the back, 32 slots at a time, each slot that no candidate takes fetches the entry that now belongs there.
  __device__ void make_room(uint32_t place) {
    const int last_run = warp_min(place) / kWarpSize;
    for (int run = (size_ - 1) / kWarpSize; run >= last_run; --run) {
      const uint32_t first = run * kWarpSize, slot = first + lane_id();
      const unsigned taken = warp_sum(place - first < kWarpSize ? 1u << (place - first) : 0u);
      const int shift = __popc(__ballot_sync(kFullWarp, place < first)) + __popc(taken & lanes_below());
      const bool moves = slot < size_ && shift > 0 && !(taken >> lane_id() & 1);
      Ranked<T> entry{};
      if (moves) entry = entries_[slot - shift];
      __syncwarp();
      if (moves) entries_[slot] = entry;
    }
  }

  Ranked<T>* entries_;
  uint32_t capacity_, size_ = 0;
};

enum class ListPlace { automatic, shared, global };

inline ListPlace forced_list_place() { return static_cast<ListPlace>(setting("neighbors_list", 0)); }

// Launches kernel(memory, arguments...), whose blocks each hold `lists` MemoryLists and loop over `tasks` block tasks.
template <class T, class... Parameters, class... Arguments>
void launch_with_lists(void (*kernel)(ListMemory<T>, Parameters...), int64_t tasks, int threads, int lists,
                       uint32_t capacity, const CudaContext& context, const Arguments&... arguments) {
  constexpr size_t kMostSharedBytes = 32 * 1024;  // leaves room for static arrays and for a second block
  const size_t bytes = sizeof(Ranked<T>) * lists * capacity;
  if (bytes <= kMostSharedBytes && forced_list_place() != ListPlace::global) {
    launch(kernel, strided_grid(tasks, 1), threads, bytes, context, ListMemory<T>{capacity, nullptr}, arguments...);
  } else {
    const int64_t blocks = std::min<int64_t>(tasks, resident_blocks(kernel, threads, 0));
    const ListMemory<T> memory{capacity, context.scratch<Ranked<T>>(blocks * lists * capacity)};
    launch(kernel, static_cast<unsigned>(blocks), threads, 0, context, memory, arguments...);
  }
}

constexpr int kRowThreads = 128;
constexpr int kRowWarps = kRowThreads / kWarpSize;

// A warp owns one row at a time: task(row, list) gets an empty list.
// Without a stated number of blocks an SM, ptxas spills on some architectures to fit more.
template <class T, class List, class Task>
__global__ void __launch_bounds__(kRowThreads, sizeof(T) == 4 ? 8 : 6)
    warp_per_row(ListMemory<T> memory, int64_t rows, Task task) {
  for (int64_t row = grid_thread() / kWarpSize; row < rows; row += grid_threads() / kWarpSize) {
    List list(memory, warp_id(), kRowWarps);
    task(row, list);
  }
}

template <class T, class Task>
void launch_warp_per_row(const Task& task, int64_t rows, uint32_t capacity, const CudaContext& context) {
  if (capacity <= kWarpSize && forced_list_place() == ListPlace::automatic) {
    launch(warp_per_row<T, RegisterList<T>, Task>, strided_grid(rows, kRowWarps), kRowThreads, 0, context,
           ListMemory<T>{capacity, nullptr}, rows, task);
  } else {
    launch_with_lists(warp_per_row<T, MemoryList<T>, Task>, divide_up(rows, kRowWarps), kRowThreads, kRowWarps,
                      capacity, context, rows, task);
  }
}

}  // namespace toothops::gpu
