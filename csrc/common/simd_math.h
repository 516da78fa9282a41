// exp and log on vectors, to about two units in the last place. NaN passes through exp.
#pragma once

#include "common/simd.h"

namespace toothops {
inline namespace TOOTHOPS_ISA {

// For x up to 88. Below -60 the result is 0, which keeps slow subnormal numbers out of later products.
TOOTHOPS_INLINE Vec<float> exponential(Vec<float> x) {
  constexpr float kRounder = 12582912;  // 1.5 * 2^23: adding it leaves the nearest integer in the low bits
  const Vec<float> shifted = multiply_add(x, splat(1.44269504f), splat(kRounder));
  const Vec<float> twos = shifted - kRounder;
  const Vec<float> rest = multiply_add(twos, splat(2.12194440e-4f), multiply_add(twos, splat(-0.693359375f), x));
  Vec<float> series = splat(1 / 720.f);
  TOOTHOPS_UNROLL for (float term : {1 / 120.f, 1 / 24.f, 1 / 6.f, 1 / 2.f, 1.f, 1.f}) {
    series = multiply_add(series, rest, splat(term));
  }
  const Vec<float> power = Vec<float>((Vec<uint32_t>(shifted) << 23) + Vec<uint32_t>(splat(1.f)));
  return x < -60 ? Vec<float>{} : series * power;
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

inline Vec<double> exponential(Vec<double> x) {
  for (int lane = 0; lane < kLanes<double>; ++lane) x[lane] = std::exp(x[lane]);
  return x;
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
