// exp and log on vectors, to about two units in the last place. NaN passes through exp.
#pragma once

#include "common/simd.h"

namespace toothops {
inline namespace TOOTHOPS_ISA {

// For x up to 88. Below -60 the result is 0, which keeps slow subnormal numbers out of later products.
// One vector's steps are a long chain, so several at once go faster.
template <int kCount>
TOOTHOPS_INLINE void exponentiate(Vec<float> (&x)[kCount]) {
  constexpr float kRounder = 12582912;  // 1.5 * 2^23: adding it leaves the nearest integer in the low bits
  Vec<float> shifted[kCount], rest[kCount], series[kCount];
  TOOTHOPS_UNROLL for (int i = 0; i < kCount; ++i) shifted[i] = multiply_add(x[i], splat(1.44269504f), splat(kRounder));
  TOOTHOPS_UNROLL for (int i = 0; i < kCount; ++i) {
    const Vec<float> twos = shifted[i] - kRounder;
    rest[i] = multiply_add(twos, splat(2.12194440e-4f), multiply_add(twos, splat(-0.693359375f), x[i]));
    series[i] = splat(1 / 720.f);
  }
  TOOTHOPS_UNROLL for (float term : {1 / 120.f, 1 / 24.f, 1 / 6.f, 1 / 2.f, 1.f, 1.f}) {
    TOOTHOPS_UNROLL for (int i = 0; i < kCount; ++i) series[i] = multiply_add(series[i], rest[i], splat(term));
  }
  TOOTHOPS_UNROLL for (int i = 0; i < kCount; ++i) {
    const Vec<float> power = Vec<float>((Vec<uint32_t>(shifted[i]) << 23) + Vec<uint32_t>(splat(1.f)));
    x[i] = x[i] < -60 ? Vec<float>{} : series[i] * power;
  }
}

// For positive normal x.
TOOTHOPS_INLINE Vec<float> logarithm(Vec<float> x) {
  const Ints<float> twos = Ints<float>(Vec<uint32_t>(x) - Vec<uint32_t>(splat(0.70710678f))) >> 23;
  const Vec<float> mantissa = Vec<float>(Vec<uint32_t>(x) - (Vec<uint32_t>(twos) << 23));
  const Vec<float> ratio = (mantissa - 1) / (mantissa + 1), square = ratio * ratio;  // log m = 2 atanh(ratio)
  Vec<float> series = splat(2 / 7.f);
  TOOTHOPS_UNROLL for (float term : {2 / 5.f, 2 / 3.f, 2.f}) series = multiply_add(series, square, splat(term));
  return multiply_add(__builtin_convertvector(twos, Vec<float>), splat(0.693147181f), series * ratio);
}

template <int kCount>
void exponentiate(Vec<double> (&x)[kCount]) {
  for (Vec<double>& vector : x) {
    for (int lane = 0; lane < kLanes<double>; ++lane) vector[lane] = std::exp(vector[lane]);
  }
}

// Calls step(first, width) over [begin, end), with a compile-time width of four while that fits, and then of one.
template <class Step>
TOOTHOPS_INLINE void in_fours(int64_t begin, int64_t end, const Step& step) {
  for (; begin + 4 <= end; begin += 4) step(begin, std::integral_constant<int, 4>());
  for (; begin < end; ++begin) step(begin, std::integral_constant<int, 1>());
}

inline Vec<double> logarithm(Vec<double> x) {
  for (int lane = 0; lane < kLanes<double>; ++lane) x[lane] = std::log(x[lane]);
  return x;
}

template <class V>
TOOTHOPS_INLINE V square_root(V x) {
#if defined(__x86_64__)
  if constexpr (sizeof(Lane<V>) == 4) return TOOTHOPS_X86(sqrt_ps)(x);
#endif
  for (int lane = 0; lane < kLanes<Lane<V>>; ++lane) x[lane] = std::sqrt(x[lane]);
  return x;
}

}  // namespace TOOTHOPS_ISA
}  // namespace toothops
