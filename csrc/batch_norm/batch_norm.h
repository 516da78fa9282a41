// A batch norm's per-channel arithmetic, between the edge kernels' sums and the affine map that they apply.
//
// The norm maps z to y = scale * z + shift, with scale = gain * r and r = 1 / sqrt(variance + eps). Given, over the n
// edges, s0 = sum(dy) and s1 = sum(dy * z), its gradients are
//   d bias = s0        d gain = (s1 - mean * s0) * r        dz = scale * dy + offset + slope * z
// where slope = -scale * r * (d gain) / n and offset = -scale * s0 / n - slope * mean come through the statistics.
#pragma once

#include <cmath>

#include "common/each_item.h"

namespace toothops {

// `statistics` is always (3, channels): count, mean and biased variance. A frozen norm's count is 0.
template <class T>
struct FoldNorm {
  const double* moments;     // (3, channels) from EdgeForward, or null for a frozen norm
  const T *mean, *variance;  // the frozen norm's
  const T *gain, *bias;
  double eps;
  int64_t channels;
  T* affine;
  double* statistics;

  TOOTHOPS_ANY_DEVICE int64_t items() const { return channels; }

  TOOTHOPS_ANY_DEVICE void item(int64_t c) const {
    const double count = moments ? moments[c] : 0, share = 1 / fmax(count, 1.0);
    const double center = moments ? moments[channels + c] * share : mean[c];
    const double spread = moments ? moments[2 * channels + c] * share - center * center : variance[c];
    statistics[c] = count;
    statistics[channels + c] = center;
    statistics[2 * channels + c] = spread < 0 ? 0 : spread;
    const double scale = gain[c] / sqrt(statistics[2 * channels + c] + eps);
    affine[c] = scale;
    affine[channels + c] = bias[c] - center * scale;
  }
};

template <class T>
struct FoldNormBackward {
  const double* sums;  // (2, channels): s0, s1
  const double* statistics;
  const T* gain;
  double eps;
  int64_t channels;
  T *grad_gain, *grad_bias;
  T* correction;  // (2, channels): offset, slope; meaningless for a frozen norm

  TOOTHOPS_ANY_DEVICE int64_t items() const { return channels; }

  TOOTHOPS_ANY_DEVICE void item(int64_t c) const {
    const double mean = statistics[channels + c], r = 1 / sqrt(statistics[2 * channels + c] + eps);
    const double of_gain = (sums[channels + c] - mean * sums[c]) * r;
    const double share = -gain[c] * r / fmax(statistics[c], 1.0), slope = share * r * of_gain;
    grad_gain[c] = of_gain;
    grad_bias[c] = sums[c];
    correction[c] = share * sums[c] - slope * mean;
    correction[channels + c] = slope;
  }
};

// Moves the running statistics as BatchNorm1d does, except that fewer than two edges leave them alone.
template <class T>
struct TrackNorm {
  const double* statistics;
  const int64_t* batches;  // those seen, this one included
  double momentum;         // negative for a plain average
  int64_t channels;
  T *mean, *variance;

  TOOTHOPS_ANY_DEVICE int64_t items() const { return channels; }

  TOOTHOPS_ANY_DEVICE void item(int64_t c) const {
    const double count = statistics[c], rate = momentum < 0 ? 1.0 / *batches : momentum;
    if (count < 2) return;
    mean[c] += rate * (statistics[channels + c] - mean[c]);
    variance[c] += rate * (statistics[2 * channels + c] * count / (count - 1) - variance[c]);
  }
};

}  // namespace toothops
