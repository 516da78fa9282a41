#pragma once

#include <cuda_runtime.h>

#include "edge_mlp/edge_mlp.h"

namespace toothops {

template <class T>
struct Activated {
  T value, derivative;
};

// The fast division is within two units in the last place for the divisors here, which lie in [2, 2^58].
__device__ __forceinline__ float reciprocal(float value) { return __fdividef(1.0f, value); }
__device__ __forceinline__ double reciprocal(double value) { return 1.0 / value; }

// Of both functions, the compiler drops whichever half is not used. NaN stays NaN.
template <class T>
__device__ __forceinline__ Activated<T> mish(T y) {
  // tanh(softplus(y)) = n / (n + 2) with n = e^y (e^y + 2). Above 20 it is 1, even in double.
  const T capped = y > T(20) ? T(20) : y;
  const T e = exp(capped), n = e * (e + 2), inverse = reciprocal(n + 2), gate = n * inverse;
  return {y * gate, gate + 4 * capped * (e * inverse) * ((e + 1) * inverse)};
}

template <class T>
__device__ __forceinline__ Activated<T> rectify(T y, T slope) {
  return {y <= 0 ? (slope == 0 ? 0 : slope * y) : y, y <= 0 ? slope : 1};
}

// Calls body(activate), where activate(y) gives an Activated. The choice is made once, outside the body's loops.
template <class T, class Body>
__device__ __forceinline__ void with_activation(Activation activation, const Body& body) {
  if (activation == Activation::mish) return body([](T y) { return mish(y); });
  const T slope = activation == Activation::identity ? T(1) : activation == Activation::relu ? T(0) : T(kLeakySlope);
  body([slope](T y) { return rectify(y, slope); });
}

}  // namespace toothops
