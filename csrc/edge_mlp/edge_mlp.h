// An MLP with batch norms over the edges of a graph, then a max over each row's edges, one layer per kernel call.
// toothops/ops/edge_mlp.py chains the calls, and batch_norm.h derives the norms' gradient.
//
// An edge is a slot (b, row, s) whose index is not -1; padding may stand anywhere, and nothing stored for it is read.
// Any other index outside [0, point_count) is refused. Each edge has a pre-activation z per layer:
//   first layer   z = source[b, index] + center[b, row]              two per-point products, never stored per edge
//   later layers  z = weight * activation(scale * z_before + shift)  stored, except in the last layer
// An `affine` is (2, channels): scale, then shift. A `correction` is (2, channels): offset, then slope. It is the
// gradient that reaches every edge through the batch statistics, offset + slope * z, and is null for a frozen norm.
#pragma once

#include "common/kernel.h"

namespace toothops {

enum class Activation { identity, relu, leaky_relu, mish };
constexpr double kLeakySlope = 0.2;

// One layer's z: gathered from `source` and `center`, or, if `center` is null, stored in `source`.
template <class T>
struct Edges {
  const T* source;       // gathered: (batch, point_count, channels); stored: (batch, rows, k, channels)
  const T* center;       // (batch, rows, channels) or null
  const int64_t* index;  // (batch, rows, k); when stored, only its sign matters
  int64_t batch, point_count, rows, k, channels;
};

// Computes the next layer's z, or, if `weight` is null, takes the gathered input's. Null outputs are left out.
template <class T>
struct EdgeForward {
  Edges<T> input;
  const T* affine;  // of the input; null with `weight`
  Activation activation;
  const T* weight;  // (out_channels, input.channels) or null
  int64_t out_channels;
  const T* signs;  // (sides, out_channels), each +1 or -1
  int64_t sides;   // 0: no extremes; 1 for monotone activations; 2 for Mish
  T* stored;       // (batch, rows, k, out_channels); only with `weight`, and never with extremes
  T* extremes;     // (batch, rows, sides, out_channels): the z with the greatest sign * z; 0 in an empty row
  int32_t* slots;  // like extremes: the first s that has it; -1 in an empty row, and only there (NaN may win or lose)
  // (3, out_channels): the count of edges, sum of z, sum of z^2. Sum about a pivot: |mean| may be 1000 deviations.
  double* moments;

  TOOTHOPS_ENTRY_POINTS;
};

template <class T>
struct Extremes {
  const T* values;       // (rows, sides, channels)
  const int32_t* slots;  // (rows, sides, channels)
  const T* affine;
  Activation activation;
  int64_t rows, sides, channels;
};

// out = the greatest activation(scale * z + shift) over the sides (the first on ties); 0 in an empty row.
template <class T>
struct EdgeActivate {
  Extremes<T> input;
  T* out;  // (rows, channels)

  TOOTHOPS_ENTRY_POINTS;
};

// With dy = grad * activation'(scale * z + shift) at the winning side, and 0 in an empty row:
template <class T>
struct EdgeActivateBackward {
  Extremes<T> input;
  const T* grad;     // (rows, channels)
  T* grad_winners;   // (rows, channels): dy * scale
  int32_t* winners;  // (rows, channels): the winning side's slot
  double* sums;      // (2, channels): sum of dy, sum of dy * z

  TOOTHOPS_ENTRY_POINTS;
};

// The gradient dz of a layer's z: the direct part below, plus the correction.
template <class T>
struct EdgeGradient {
  const T* direct;  // with winners: (batch, rows, channels), for that slot alone; else (batch, rows, k, channels)
  const int32_t* winners;  // (batch, rows, channels) or null
  const T* correction;     // or null
};

// Backward of EdgeForward with a weight. With y = scale * z_in + shift, h = activation(y) and
// dy = (weight^T dz) * activation'(y), the input's direct gradient is dy * scale.
template <class T>
struct EdgeLinearBackward {
  Edges<T> input;
  const T* affine;
  Activation activation;
  const T* weight;
  int64_t out_channels;
  EdgeGradient<T> grad;
  const T* stored;  // the layer's z, (batch, rows, k, out_channels); null with winners
  T* grad_source;   // like input.source: summed per point if gathered; zeros at padding if stored
  T* grad_center;   // like input.center, or null
  T* grad_weight;   // sum of dz h^T
  double* sums;     // (2, input.channels): sum of dy, sum of dy * z_in

  TOOTHOPS_ENTRY_POINTS;
};

// Backward of the gathered first layer: sums dz per point and per row. grad.direct comes with winners, or is null.
template <class T>
struct EdgeGatherBackward {
  Edges<T> input;
  EdgeGradient<T> grad;
  T* grad_source;
  T* grad_center;

  TOOTHOPS_ENTRY_POINTS;
};

}  // namespace toothops
