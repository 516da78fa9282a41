// Barriers, shuffles, votes and integer reductions.
#pragma once

#include <cstdint>

#include "emulator/scheduler.h"

namespace emulator {

enum class Reduction { kSum, kMin, kMax };

// Reading a lane that takes no part gives poison.
uint64_t shuffle_bits(unsigned mask, uint64_t bits, int source);
unsigned ballot(unsigned mask, bool vote);
int64_t reduce(unsigned mask, int64_t value, Reduction reduction);

template <class T>
uint64_t bits_of(T value) {
  static_assert(sizeof(T) <= sizeof(uint64_t));
  uint64_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  return bits;
}

template <class T>
T from_bits(uint64_t bits) {
  T value;
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

template <class T>
T shuffle(unsigned mask, T value, int source) {
  return from_bits<T>(shuffle_bits(mask, bits_of(value), source));
}

}  // namespace emulator

inline void __syncthreads() { emulator::block_barrier(false); }
inline int __syncthreads_and(int vote) { return emulator::block_barrier(!vote) == 0; }
inline void __syncwarp(unsigned mask = ~0u) { emulator::warp_barrier(mask); }

inline unsigned __ballot_sync(unsigned mask, int vote) { return emulator::ballot(mask, vote); }
inline int __all_sync(unsigned mask, int vote) { return emulator::ballot(mask, !vote) == 0; }

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
  return emulator::shuffle(mask, value, (emulator::lane() & -width) | (source & (width - 1)));
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flip, int width = warpSize) {
  const int lane = emulator::lane();
  return emulator::shuffle(mask, value, (lane ^ flip) <= (lane | (width - 1)) ? lane ^ flip : lane);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, int distance, int width = warpSize) {
  const int lane = emulator::lane();
  return emulator::shuffle(mask, value, lane % width >= distance ? lane - distance : lane);
}

template <class T>
T __reduce_add_sync(unsigned mask, T value) {
  return static_cast<T>(emulator::reduce(mask, value, emulator::Reduction::kSum));
}

template <class T>
T __reduce_min_sync(unsigned mask, T value) {
  return static_cast<T>(emulator::reduce(mask, value, emulator::Reduction::kMin));
}

template <class T>
T __reduce_max_sync(unsigned mask, T value) {
  return static_cast<T>(emulator::reduce(mask, value, emulator::Reduction::kMax));
}
