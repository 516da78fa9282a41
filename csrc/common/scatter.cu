// Reverses an index by a stable sort of its entries. A thread owns a slot, then a point; the sort bounds the time.
#include "common/radix_sort.cuh"
#include "common/scatter.cuh"

namespace toothops {
namespace {

constexpr int kThreads = 256;

// Padding sorts behind every point.
__global__ void __launch_bounds__(kThreads) make_point_keys(SlotIndex graph, uint32_t* keys) {
  for (int64_t slot = grid_thread(); slot < graph.batch * graph.slots; slot += grid_threads()) {
    const int point = checked_point(graph.index[slot], graph.point_count);
    keys[slot] = point == kPadding ? graph.point_count : point;
  }
}

// Searching per point stays parallel however many points no slot names.
__global__ void __launch_bounds__(kThreads) find_starts(SlotIndex graph, const uint32_t* sorted, uint32_t* starts) {
  for (int64_t entry = grid_thread(); entry < graph.batch * (graph.point_count + 1); entry += grid_threads()) {
    const uint32_t* keys = sorted + entry / (graph.point_count + 1) * graph.slots;
    const uint32_t point = entry % (graph.point_count + 1);
    uint32_t low = 0, high = graph.slots;
    while (low < high) {
      const uint32_t middle = low + (high - low) / 2;
      if (keys[middle] < point) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    starts[entry] = low;
  }
}

}  // namespace

ReversedIndex reverse_index(const SlotIndex& graph, const CudaContext& context) {
  if (graph.slots > UINT32_MAX) {
    throw std::runtime_error("toothops: a deterministic gradient needs fewer than 2^32 indices in a cloud");
  }
  const int64_t slots = graph.batch * graph.slots, entries = graph.batch * (graph.point_count + 1);
  uint32_t* keys = context.scratch<uint32_t>(slots);
  uint32_t* starts = context.scratch<uint32_t>(entries);
  int bits = 1;
  while (graph.point_count >> bits) ++bits;
  launch(make_point_keys, strided_grid(slots, kThreads), kThreads, 0, context, graph, keys);
  const SortedKeys<uint32_t> sorted = radix_sort(keys, graph.batch, graph.slots, bits, context);
  launch(find_starts, strided_grid(entries, kThreads), kThreads, 0, context, graph, sorted.keys, starts);
  return {starts, sorted.order};
}

}  // namespace toothops
