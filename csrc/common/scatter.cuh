// Summing values per slot into the points that the slots name: the backward pass of everything that gathers.
#pragma once

#include "common/row_teams.cuh"

namespace toothops {

struct SlotIndex {
  const int64_t* index;  // (batch, slots): a point or kPadding
  int64_t batch, slots, point_count;
};

// The slots that name point n are slots[b, starts[b, n]] up to slots[b, starts[b, n + 1]], in ascending order.
struct ReversedIndex {
  const uint32_t* starts;  // (batch, point_count + 1)
  const uint32_t* slots;   // (batch, slots)
};

ReversedIndex reverse_index(const SlotIndex& graph, const CudaContext& context);

// A team owns a slot and adds its row to the point's. Bound by the rate of atomics in L2.
template <class T, class Term>
__global__ void __launch_bounds__(kRowTeamThreads) push_slots(SlotIndex graph, int64_t channels, Term term, T* out) {
  for (int64_t slot = first_team_row(); slot < graph.batch * graph.slots; slot += team_row_step()) {
    const int point = checked_point(graph.index[slot], graph.point_count);
    if (point == kPadding) continue;
    const int64_t target = slot / graph.slots * graph.point_count + point;
#pragma unroll 4
    for (int64_t channel = threadIdx.x; channel < channels; channel += blockDim.x) {
      atomicAdd(out + target * channels + channel, term(slot, target, channel));
    }
  }
}

// A team owns a point and sums its slots in registers, in a fixed order. Bound by reading the terms.
template <class T, class Term>
__global__ void __launch_bounds__(kRowTeamThreads)
    pull_slots(SlotIndex graph, ReversedIndex reversed, int64_t channels, Term term, T* out) {
  for (int64_t target = first_team_row(); target < graph.batch * graph.point_count; target += team_row_step()) {
    const int64_t cloud = target / graph.point_count, first_slot = cloud * graph.slots;
    const uint32_t begin = reversed.starts[target + cloud], end = reversed.starts[target + cloud + 1];
    for (int64_t channel = threadIdx.x; channel < channels; channel += blockDim.x) {
      T sum = 0;
#pragma unroll 4
      for (uint32_t i = begin; i < end; ++i) sum += term(first_slot + reversed.slots[first_slot + i], target, channel);
      out[target * channels + channel] = sum;
    }
  }
}

// out[target, channel] = the sum of term(slot, target, channel) over the slots that name the target. Slots and targets
// are numbered through the whole batch.
template <class T, class Term>
void scatter(const SlotIndex& graph, int64_t channels, const Term& term, T* out, const CudaContext& context) {
  const int64_t targets = graph.batch * graph.point_count, slots = graph.batch * graph.slots;
  if (context.deterministic && slots > 0) {
    const ReversedIndex reversed = reverse_index(graph, context);
    launch_row_teams(pull_slots<T, Term>, targets, channels, context, graph, reversed, channels, term, out);
  } else {
    fill_bytes(out, 0, targets * channels, context);
    launch_row_teams(push_slots<T, Term>, slots, channels, context, graph, channels, term, out);
  }
}

}  // namespace toothops
