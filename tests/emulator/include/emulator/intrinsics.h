// Intrinsics of a single thread. The build turns contraction off, so the rounded forms are plain arithmetic.
#pragma once

#include <math.h>

#include <type_traits>

#include "emulator/collectives.h"

// As in CUDA, a NaN loses to a number.
template <class A, class B, class T = std::common_type_t<A, B>>
T min(A a, B b) {
  return T(b) < T(a) || a != a ? b : a;
}

template <class A, class B, class T = std::common_type_t<A, B>>
T max(A a, B b) {
  return T(a) < T(b) || a != a ? b : a;
}

template <class T>
T __ldg(const T* address) {
  return *address;
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }

inline unsigned __float_as_uint(float value) { return emulator::bits_of(value); }
inline long long __double_as_longlong(double value) { return emulator::bits_of(value); }
inline float __uint_as_float(unsigned bits) { return emulator::from_bits<float>(bits); }
inline double __longlong_as_double(long long bits) { return emulator::from_bits<double>(bits); }

inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline double __dadd_rn(double a, double b) { return a + b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline float __fdividef(float a, float b) { return a / b; }
