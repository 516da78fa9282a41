// The per-point part of the MATS loss: sums over each cloud, which MatsTerms then combines.
#pragma once

#include "common/kernel.h"

namespace toothops {

// With cos_k(v) = dot(v, prototype_k) / max(|v|, kLeastNorm), the similarity phi of a point's features g is:
enum class Similarity {
  softmax_features,  // max(cos(softmax(g)), kLeastSimilarity)
  softmax,           // softmax(cos(g))
  clamp,             // max(cos(g), kLeastSimilarity)
};
constexpr double kLeastNorm = 1e-12;
constexpr double kLeastSimilarity = 1e-8;
// Softmax inputs count as no lower than this below their maximum, so that a class masked with -inf is harmless.
constexpr double kLeastShiftedLogit = -1e4;

constexpr int kSpareRows = 32;  // for a cloud's last tile; the shape rule in toothops/ops/mats_loss.py has it too

// Columns of a cloud's sums, over its points, with p = softmax(logits).
enum MatsColumn {
  kEntropy,      // -sum_k p_k log p_k
  kSelfEntropy,  // -sum_k phi_k log phi_k
  kPseudoLabel,  // -phi_y log p_y for a point with a pseudo-label y; phi_y is a constant to the gradient
  kClassShares,  // p_k, one column a class
};

// Without `labels`, y is the first most probable class if its p is at least `threshold`. NaN in a point that counts
// reaches the sums; rows past the length are ignored and get zero gradients.
template <class T>
struct MatsInput {
  const T* logits;         // (batch, point_count, classes)
  const T* features;       // (batch, point_count, width); may be `logits`
  const T* prototypes;     // (classes, width), rows already normalised
  const int64_t* labels;   // (batch, point_count) or null; -1 skips; other values outside [0, classes) are refused
  const int64_t* lengths;  // (batch,) or null; values unchecked
  int64_t batch, point_count, classes, width;  // classes and width are at least 1
  T threshold;
  Similarity similarity;
  // (batch, point_count + kSpareRows, classes), from forward to backward on a CPU. A GPU computes them again.
  T* cosines;
};

template <class T>
struct MatsSums {
  MatsInput<T> input;
  T* sums;  // (batch, kClassShares + classes)

  TOOTHOPS_ENTRY_POINTS;
};

template <class T>
struct MatsSumsBackward {
  MatsInput<T> input;
  const T* grad_sums;  // (batch, kClassShares + classes)
  T* grad_logits;      // like logits
  T* grad_features;    // like features; null if they are the logits, to add their gradient to grad_logits

  TOOTHOPS_ENTRY_POINTS;
};

}  // namespace toothops
