// The MATS loss of a tile of points on the CPU, and its gradient. The tile is transposed, so that each lane is a point
// and no class count wastes lanes, and it stays in cache.
#pragma once

#include "common/matrix.h"
#include "common/simd_math.h"
#include "common/value_checks.h"
#include "mats_loss/mats_loss.h"

namespace toothops {
inline namespace TOOTHOPS_ISA {

template <class T>
class LaneTile {
 public:
  using V = Vec<T>;
  static constexpr int kVectors = 2, kPoints = kVectors * kLanes<T>;
  static constexpr int64_t kChannels = 48;

  explicit LaneTile(const MatsInput<T>& input)
      : in_(input),
        softmax_is_shared_(input.features == input.logits && input.width == input.classes &&
                           input.similarity == Similarity::softmax_features),
        storage_((4 * input.classes + kChannels + input.width) * kPoints, T()),
        log_p_(storage_.data()),
        p_(log_p_ + input.classes * kPoints),
        phi_(p_ + input.classes * kPoints),
        log_phi_(phi_ + input.classes * kPoints),
        grad_features_(log_phi_ + input.classes * kPoints),
        compared_(softmax_is_shared_ ? p_ : grad_features_ + kChannels * kPoints) {}

  // Evaluates `count` points from the batch's row `first`. Further lanes hold leftovers, and are not used.
  // `cosines` is the tile's (classes, kPoints), which the forward pass writes.
  void evaluate(int64_t first, int count, T* cosines, bool is_forward) {
    first_ = first, count_ = count;
    transpose(in_.logits + first * in_.classes, in_.classes, count, in_.classes, log_p_, kPoints);
    if (!softmax_is_shared_)
      transpose(in_.features + first * in_.width, in_.width, count, in_.width, compared_, kPoints);
    for (int at = 0; at < kPoints; at += kLanes<T>) {
      softmax(log_p_ + at, p_ + at, in_.classes);
      points_[at / kLanes<T>].inverse_norm = 1 / greater(splat<T>(kLeastNorm), square_root(prepare_features(at)));
    }
    if (is_forward) write_cosines(cosines);
    for (int v = 0; v < kVectors; ++v) finish(v, cosines + v * kLanes<T>);
  }

  // Adds to sums of shape (kClassShares + classes, lanes).
  void add_to(T* sums) const {
    for (int v = 0; v < kVectors; ++v) {
      const int at = v * kLanes<T>;
      const auto counted = lane_numbers<T>() + at < count_;
      const auto add = [&](int64_t column, V value) {
        store(sums + column * kLanes<T>, load(sums + column * kLanes<T>) + (counted ? value : V{}));
      };
      add(kEntropy, points_[v].entropy);
      add(kSelfEntropy, points_[v].self_entropy);
      add(kPseudoLabel, -points_[v].weight * points_[v].label_log_p);
      const T* p = p_ + at;
      for (int64_t k = 0, classes = in_.classes; k < classes; ++k) add(kClassShares + k, row(p, k));
    }
  }

  void backward(const T* grad, T* grad_logits, T* grad_features) {
    const int64_t classes = in_.classes, width = in_.width;
    grad_logits += first_ * classes;
    if (grad_features) grad_features += first_ * width;
    V along[kVectors];
    for (int v = 0; v < kVectors; ++v) {
      logit_gradient(v, grad, grad_logits);
      along[v] = cosine_gradient(v, grad[kSelfEntropy]);
    }
    // A few channels at a time, so that their gradient goes out from the first-level cache.
    for (int64_t first = 0; first < width; first += kChannels) {
      const int64_t channels = std::min(kChannels, width - first);
      for (int64_t d = first; d < first + channels; d += kPanelRows) {
        const int64_t rows = std::min<int64_t>(kPanelRows, first + channels - d);
        for (int64_t k = d; k < d + rows && grad_features; ++k) {
          for (int v = 0; v < kVectors; ++v) prefetch(grad_features + kPoints * width, v * kLanes<T>, width, k);
        }
        multiply<T>({in_.prototypes + d, 1, width}, log_phi_, kPoints, grad_features_ + (d - first) * kPoints, kPoints,
                    rows, classes, kPoints);
      }
      for (int v = 0; v < kVectors; ++v) feature_gradient(v, along[v], first, channels);
      if (grad_features) {
        transpose(grad_features_, kPoints, channels, count_, grad_features + first, width);
      } else {
        add_scaled(log_p_ + first * kPoints, grad_features_, T(1), channels * kPoints);
      }
    }
    transpose(log_p_, kPoints, classes, count_, grad_logits, classes);
  }

 private:
  struct Points {
    V inverse_norm, entropy, self_entropy, weight, label_log_p;
    Ints<T> label;
  };

  static TOOTHOPS_INLINE V row(const T* column, int64_t k) { return load(column + k * kPoints); }
  static TOOTHOPS_INLINE void set(T* column, int64_t k, V value) { store(column + k * kPoints, value); }

  // A loop over a tile's `count` columns asks for the rows at `block` a little at a time, so that the transposes find
  // them in cache and the wait is hidden behind the arithmetic.
  static TOOTHOPS_INLINE void prefetch(const T* block, int at, int64_t count, int64_t k) {
    __builtin_prefetch(block + at * count + k * kLanes<T>, 0, 2);
  }

  static V greatest(const T* column, int64_t count) {
    V most = row(column, 0);
    int64_t k = 1;
    for (; k + 4 <= count; k += 4) {
      const V four =
          greater(greater(row(column, k), row(column, k + 1)), greater(row(column, k + 2), row(column, k + 3)));
      most = greater(four, most);
    }
    for (; k < count; ++k) most = greater(row(column, k), most);
    return most;
  }

  // Sets powers = exp(values - most), and shows each to `use`.
  template <class Use>
  static TOOTHOPS_INLINE void write_powers(const T* values, V most, T* powers, int64_t count, const Use& use) {
    in_fours(0, count, [&](int64_t k, auto width) __attribute__((always_inline)) {
      constexpr int kWidth = width;
      V some[kWidth];
      TOOTHOPS_UNROLL for (int i = 0; i < kWidth; ++i) some[i] = row(values, k + i) - most;
      exponentiate(some);
      TOOTHOPS_UNROLL for (int i = 0; i < kWidth; ++i) set(powers, k + i, some[i]), use(k + i, some[i]);
    });
  }

  // `values` become log-probabilities.
  static void softmax(T* values, T* probabilities, int64_t count) {
    const V most = greatest(values, count);
    V total{};
    write_powers(values, most, probabilities, count, [&](int64_t, V power) { total += power; });
    const V share = 1 / total, log_total = logarithm(total);
    for (int64_t k = 0; k < count; ++k) {
      set(probabilities, k, row(probabilities, k) * share);
      set(values, k, greater(splat<T>(kLeastShiftedLogit), row(values, k) - most) - log_total);
    }
  }

  // Returns the squared norm. A cosine ignores scale, so a softmax before it needs no division.
  V prepare_features(int at) {
    const int64_t width = in_.width;
    T* const compared = compared_ + at;
    const T* const next = in_.features + (first_ + kPoints) * width;
    V sq_norm{};
    const auto add = [&](int64_t d, V value) {
      prefetch(next, at, width, d);
      sq_norm = multiply_add(value, value, sq_norm);
    };
    if (in_.similarity == Similarity::softmax_features && !softmax_is_shared_) {
      write_powers(compared, greatest(compared, width), compared, width, add);
    } else {
      for (int64_t d = 0; d < width; ++d) add(d, row(compared, d));
    }
    return sq_norm;
  }

  void write_cosines(T* cosines) const {
    const int64_t classes = in_.classes;
    multiply<T>({in_.prototypes, in_.width, 1}, compared_, kPoints, phi_, kPoints, classes, in_.width, kPoints);
    for (int v = 0; v < kVectors; ++v) {
      const V inverse_norm = points_[v].inverse_norm;
      const T* products = phi_ + v * kLanes<T>;
      for (int64_t k = 0; k < classes; ++k) set(cosines + v * kLanes<T>, k, row(products, k) * inverse_norm);
    }
  }

  void finish(int v, const T* cosines) {
    const int at = v * kLanes<T>;
    const int64_t classes = in_.classes;
    T *const p = p_ + at, *const log_p = log_p_ + at, *const phi = phi_ + at, *const log_phi = log_phi_ + at;
    const V inverse_norm = points_[v].inverse_norm;
    if (in_.similarity == Similarity::softmax) {
      for (int64_t k = 0; k < classes; ++k) set(log_phi, k, row(cosines, k));
      softmax(log_phi, phi, classes);
    } else {
      for (int64_t k = 0; k < classes; ++k) {
        const V floored = greater(splat<T>(kLeastSimilarity), row(cosines, k));
        set(phi, k, floored);
        set(log_phi, k, logarithm(floored));
      }
    }
    const Ints<T> label = labels(at);
    V entropy{}, self_entropy{}, weight{}, label_log_p{};
    for (int64_t k = 0; k < classes; ++k) {
      prefetch(in_.logits + (first_ + kPoints) * classes, at, classes, k);
      prefetch(cosines + kPoints * classes, at, classes, k);
      entropy = multiply_add(row(p, k), row(log_p, k), entropy);
      self_entropy = multiply_add(row(phi, k), row(log_phi, k), self_entropy);
      weight = label == Int<T>(k) ? row(phi, k) : weight;
      label_log_p = label == Int<T>(k) ? row(log_p, k) : label_log_p;
    }
    points_[v] = {inverse_norm, -entropy, -self_entropy, weight, label_log_p, label};
  }

  Ints<T> labels(int at) const {
    Ints<T> label = splat<Int<T>>(kPadding);
    if (in_.labels) {
      for (int lane = 0; lane < kLanes<T> && at + lane < count_; ++lane) {
        const int64_t given = in_.labels[first_ + at + lane];
        if (is_present("mats_loss: pseudo_labels", given, in_.classes)) label[lane] = given;
      }
      return label;
    }
    V most = splat(in_.threshold);
    for (int64_t k = in_.classes - 1; k >= 0; --k) {
      label = row(p_ + at, k) >= most ? splat<Int<T>>(k) : label;
      most = greater(row(p_ + at, k), most);
    }
    return label;
  }

  // Into log_p_. Entropy gives -p (log p + H); the shares p (g - dot(p, g)); the pseudo-label weight * (p - one-hot).
  void logit_gradient(int v, const T* grad, const T* out) {
    const Points points = points_[v];
    const int64_t classes = in_.classes;
    T *const p = p_ + v * kLanes<T>, *const log_p = log_p_ + v * kLanes<T>;
    const V pull = points.weight * grad[kPseudoLabel], of_entropy = splat(-grad[kEntropy]);
    V common = multiply_add(of_entropy, points.entropy, pull);
    for (int64_t k = 0; k < classes; ++k) common -= row(p, k) * grad[kClassShares + k];
    for (int64_t k = 0; k < classes; ++k) {
      prefetch(out + kPoints * classes, v * kLanes<T>, classes, k);
      const V smooth = row(p, k) * multiply_add(of_entropy, row(log_p, k), common + grad[kClassShares + k]);
      set(log_p, k, smooth - (points.label == Int<T>(k) ? pull : V{}));
    }
  }

  // Into log_phi_, already divided by the norm. Returns its dot product with the cosines. Under a softmax the gradient
  // sums to zero, so log phi can stand in for them.
  V cosine_gradient(int v, T grad) {
    T *const phi = phi_ + v * kLanes<T>, *const log_phi = log_phi_ + v * kLanes<T>;
    const V factor = -grad * points_[v].inverse_norm, self_entropy = points_[v].self_entropy;
    const bool is_softmax = in_.similarity == Similarity::softmax;
    V along{};
    for (int64_t k = 0, classes = in_.classes; k < classes; ++k) {
      const V value = row(phi, k), log = row(log_phi, k);
      const V slope = is_softmax ? value * (log + self_entropy) : value <= T(kLeastSimilarity) ? V{} : log + 1;
      set(log_phi, k, factor * slope);
      along = multiply_add(slope, is_softmax ? log : value, along);
    }
    return factor * along;
  }

  // Normalising removes the part along the vector. What is left is orthogonal to it, so a softmax before only scales.
  void feature_gradient(int v, V along, int64_t first, int64_t channels) {
    T *const grad = grad_features_ + v * kLanes<T>, *const compared = compared_ + first * kPoints + v * kLanes<T>;
    const V inverse_norm = points_[v].inverse_norm;
    const V removed = inverse_norm >= 1 / T(kLeastNorm) ? V{} : -along * inverse_norm;
    const bool through_softmax = in_.similarity == Similarity::softmax_features;
    for (int64_t d = 0; d < channels; ++d) {
      const V across = multiply_add(removed, row(compared, d), row(grad, d));
      set(grad, d, through_softmax ? across * row(compared, d) : across);
    }
  }

  const MatsInput<T> in_;
  const bool softmax_is_shared_;
  Buffer<T> storage_;
  T *const log_p_, *const p_, *const phi_, *const log_phi_;  // (classes, kPoints)
  T *const grad_features_, *const compared_;                 // (kChannels, kPoints) and (width, kPoints)
  Points points_[kVectors];
  int64_t first_;
  int count_;
};

}  // namespace TOOTHOPS_ISA
}  // namespace toothops
