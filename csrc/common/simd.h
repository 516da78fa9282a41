// Vectors for the CPU kernels, which are compiled once per instruction set, each into its own namespace.
// The compiler's vector extensions do the arithmetic; intrinsics appear only where those have no word.
#pragma once

#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "common/kernel.h"

#if defined(__x86_64__)
#pragma GCC diagnostic push  // GCC 12 warns about its own AVX-512 header
#pragma GCC diagnostic ignored "-Wuninitialized"
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#endif

#define TOOTHOPS_INLINE inline __attribute__((always_inline))
#define TOOTHOPS_UNROLL _Pragma("GCC unroll 16")
#define TOOTHOPS_INSTANTIATE_CPU(Kernel)                       \
  template void Kernel<float>::cpu<Isa::TOOTHOPS_ISA>() const; \
  template void Kernel<double>::cpu<Isa::TOOTHOPS_ISA>() const

#if defined(__AVX512F__)
#define TOOTHOPS_VECTOR_BYTES 64
#define TOOTHOPS_X86(name) _mm512_##name
#elif defined(__AVX2__)
#define TOOTHOPS_VECTOR_BYTES 32
#define TOOTHOPS_X86(name) _mm256_##name
#else
#define TOOTHOPS_VECTOR_BYTES 16
#if defined(__x86_64__)
#define TOOTHOPS_X86(name) _mm_##name
#endif
#endif

namespace toothops {
inline namespace TOOTHOPS_ISA {

template <class T, int kBytes = TOOTHOPS_VECTOR_BYTES>
struct VectorOf {
  typedef T type __attribute__((vector_size(kBytes)));
  typedef T unaligned __attribute__((vector_size(kBytes), aligned(sizeof(T))));
};
template <class T>
using Vec = typename VectorOf<T>::type;
template <class T>
constexpr int kLanes = TOOTHOPS_VECTOR_BYTES / sizeof(T);
// The integer as wide as T. Comparisons give vectors of it: -1 for true.
template <class T>
using Int = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
template <class T>
using Ints = Vec<Int<T>>;
template <class V>
using Lane = std::decay_t<decltype(V{}[0])>;
template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();

template <class To, class From>
TOOTHOPS_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof(To));
  return to;
}

template <class T>
TOOTHOPS_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};
}

template <class T>
TOOTHOPS_INLINE Ints<T> lane_numbers() {
  Ints<T> numbers{};
  TOOTHOPS_UNROLL for (int lane = 0; lane < kLanes<T>; ++lane) numbers[lane] = lane;
  return numbers;
}

template <class T>
TOOTHOPS_INLINE Vec<T> load(const T* from) {
  return *reinterpret_cast<const typename VectorOf<T>::unaligned*>(from);
}

template <class T>
TOOTHOPS_INLINE void store(T* to, Vec<T> value) {
  *reinterpret_cast<typename VectorOf<T>::unaligned*>(to) = value;
}

// Bit i is set if lane i of a comparison is true.
template <class M>
TOOTHOPS_INLINE unsigned lane_bits(M mask) {
  [[maybe_unused]] constexpr bool narrow = sizeof(Lane<M>) == 4;
#if defined(__AVX512F__)
  return narrow ? _mm512_movepi32_mask(__m512i(mask)) : _mm512_movepi64_mask(__m512i(mask));
#elif defined(__x86_64__)
  return narrow ? TOOTHOPS_X86(movemask_ps)(Vec<float>(mask)) : TOOTHOPS_X86(movemask_pd)(Vec<double>(mask));
#else
  unsigned bits = 0;
  TOOTHOPS_UNROLL for (int lane = 0; lane < kLanes<Lane<M>>; ++lane) bits |= mask[lane] & (1u << lane);
  return bits;
#endif
}

// lane_bits(a < b) and lane_bits(a <= b). On AVX-512, GCC would turn the mask into a vector and back.
template <class V>
TOOTHOPS_INLINE unsigned lanes_less(V a, V b) {
#if defined(__AVX512F__)
  if constexpr (std::is_same_v<V, Vec<float>>) return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ);
#endif
  return lane_bits(a < b);
}

template <class V>
TOOTHOPS_INLINE unsigned lanes_at_most(V a, V b) {
#if defined(__AVX512F__)
  if constexpr (std::is_same_v<V, Vec<float>>) return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
#endif
  return lane_bits(a <= b);
}

// Adds one to `counts` in the lanes where the integer a is less than b.
template <class I>
TOOTHOPS_INLINE void count_less(I& counts, I a, I b) {
#if defined(__AVX512F__)
  if constexpr (std::is_same_v<I, Ints<float>>) {
    const __mmask16 less = _mm512_cmplt_epi32_mask(__m512i(a), __m512i(b));
    counts = I(_mm512_mask_add_epi32(__m512i(counts), less, __m512i(counts), _mm512_set1_epi32(1)));
    return;
  }
#endif
  counts -= a < b;
}

// The bits of the first `count` lanes, which may be more than there are.
template <class T>
TOOTHOPS_INLINE unsigned first_lanes(int64_t count) {
  return (1u << (count < kLanes<T> ? count : kLanes<T>)) - 1;
}

// Reads no more than `count` elements; further lanes are zero.
template <class T>
TOOTHOPS_INLINE Vec<T> load(const T* from, int64_t count) {
  if (__builtin_expect(count >= kLanes<T>, 1)) return load(from);
  [[maybe_unused]] const int words = count * (sizeof(T) / 4);
#if defined(__AVX512F__)
  return Vec<T>(_mm512_maskz_loadu_epi32((1u << words) - 1, from));
#elif defined(__AVX2__)
  return Vec<T>(_mm256_maskload_epi32(reinterpret_cast<const int*>(from), __m256i(lane_numbers<float>() < words)));
#else
  Vec<T> value{};
  TOOTHOPS_UNROLL for (int lane = 0; lane < kLanes<T>; ++lane) if (lane < count) value[lane] = from[lane];
  return value;
#endif
}

template <class T>
TOOTHOPS_INLINE void store(T* to, Vec<T> value, int64_t count) {
  if (__builtin_expect(count >= kLanes<T>, 1)) return store(to, value);
#if defined(__AVX512F__)
  _mm512_mask_storeu_epi32(to, (1u << count * (sizeof(T) / 4)) - 1, __m512i(value));
#else
  TOOTHOPS_UNROLL for (int lane = 0; lane < kLanes<T> - 1; ++lane) if (lane < count) to[lane] = value[lane];
#endif
}

// 32-bit integers in memory, as lanes that line up with T's.
template <class T>
TOOTHOPS_INLINE Ints<T> load_ints(const int32_t* from, int64_t count = kLanes<T>) {
  if constexpr (sizeof(T) == 4) {
    return load(from, count);
  } else {
    Ints<T> value{};
    for (int lane = 0; lane < kLanes<T> && lane < count; ++lane) value[lane] = from[lane];
    return value;
  }
}

template <class T>
TOOTHOPS_INLINE void store_ints(int32_t* to, Ints<T> value, int64_t count) {
  if constexpr (sizeof(T) == 4) {
    store(to, value, count);
  } else {
    for (int lane = 0; lane < kLanes<T> && lane < count; ++lane) to[lane] = value[lane];
  }
}

#if defined(__AVX2__) && !defined(__AVX512F__)
struct CompressTable {
  uint64_t lanes[256] = {};
  constexpr CompressTable() {
    for (int bits = 0; bits < 256; ++bits) {
      for (int lane = 7; lane >= 0; --lane) lanes[bits] = bits >> lane & 1 ? lanes[bits] << 8 | lane : lanes[bits];
    }
  }
};
inline constexpr CompressTable kCompressTable;
#endif

// Stores the lanes in `bits` next to each other. It may overwrite a whole vector's room.
template <class T>
TOOTHOPS_INLINE void store_selected(T* to, Vec<T> value, unsigned bits) {
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 4) return store(to, Vec<T>(_mm512_maskz_compress_epi32(bits, __m512i(value))));
#elif defined(__AVX2__)
  if constexpr (sizeof(T) == 4) {
    const __m128i order = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(kCompressTable.lanes + bits));
    return store(to, Vec<T>(_mm256_permutevar8x32_epi32(__m256i(value), _mm256_cvtepu8_epi32(order))));
  }
#endif
  TOOTHOPS_UNROLL for (int lane = 0; lane < kLanes<T>; ++lane) {
    *to = value[lane];
    to += bits >> lane & 1;
  }
}

// The build never contracts a * b + c, since indices depend on the rounding. This fuses where it is wanted.
template <class V>
TOOTHOPS_INLINE V multiply_add(V a, V b, V c) {
#if defined(__FMA__)
  if constexpr (sizeof(Lane<V>) == 4) {
    return TOOTHOPS_X86(fmadd_ps)(a, b, c);
  } else {
    return TOOTHOPS_X86(fmadd_pd)(a, b, c);
  }
#else
  return a * b + c;
#endif
}

// Both give `b` if either is NaN.
template <class V>
TOOTHOPS_INLINE V lesser(V a, V b) {
#if defined(__x86_64__)
  if constexpr (std::is_same_v<V, Vec<float>>) return TOOTHOPS_X86(min_ps)(a, b);
  if constexpr (std::is_same_v<V, Vec<double>>) return TOOTHOPS_X86(min_pd)(a, b);
#endif
  return a < b ? a : b;
}

template <class V>
TOOTHOPS_INLINE V greater(V a, V b) {
#if defined(__x86_64__)
  if constexpr (std::is_same_v<V, Vec<float>>) return TOOTHOPS_X86(max_ps)(a, b);
  if constexpr (std::is_same_v<V, Vec<double>>) return TOOTHOPS_X86(max_pd)(a, b);
#endif
  return a > b ? a : b;
}

// Picks from the lanes of a and then b. Pattern::at(lane) says which.
template <class Pattern, class V, size_t... kLane>
TOOTHOPS_INLINE V shuffle(V a, V b, std::index_sequence<kLane...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, Pattern::at(kLane)...);
#else
  return __builtin_shuffle(a, b, Ints<Lane<V>>{Pattern::at(kLane)...});
#endif
}

template <class Pattern, class V>
TOOTHOPS_INLINE V shuffle(V a, V b) {
  return shuffle<Pattern>(a, b, std::make_index_sequence<kLanes<Lane<V>>>());
}

template <int kDistance>
struct SwapPattern {
  static constexpr int at(int lane) { return lane ^ kDistance; }
};

// Leaves the combination of all lanes in every lane.
template <int kDistance = 1, class V, class Combine>
TOOTHOPS_INLINE V across_lanes(V value, Combine combine) {
  if constexpr (kDistance < kLanes<Lane<V>>) {
    return across_lanes<2 * kDistance>(combine(value, shuffle<SwapPattern<kDistance>>(value, value)), combine);
  } else {
    return value;
  }
}

template <class V>
TOOTHOPS_INLINE Lane<V> lane_sum(V value) {
  return across_lanes(value, [](V a, V b) { return a + b; })[0];
}
template <class V>
TOOTHOPS_INLINE Lane<V> lane_min(V value) {
  return across_lanes(value, [](V a, V b) { return lesser(a, b); })[0];
}
template <class V>
TOOTHOPS_INLINE Lane<V> lane_max(V value) {
  return across_lanes(value, [](V a, V b) { return greater(a, b); })[0];
}

// The rounding that makes 3-D indices the same everywhere. Being monotone, it also gives exact bounds for boxes.
template <class V>
TOOTHOPS_INLINE V squared_length(V x, V y, V z) {
  return (x * x + y * y) + z * z;
}

// How far `at` lies outside [low, high].
template <class V>
TOOTHOPS_INLINE V gap(V at, V low, V high) {
  return at - lesser(greater(at, low), high);
}

// to += factor * from
template <class T>
TOOTHOPS_INLINE void add_scaled(T* to, const T* from, T factor, int64_t count) {
  int64_t c = 0;
  for (; c + kLanes<T> <= count; c += kLanes<T>)
    store(to + c, multiply_add(load(from + c), splat(factor), load(to + c)));
  for (; c < count; ++c) to[c] += factor * from[c];
}

}  // namespace TOOTHOPS_ISA
}  // namespace toothops
