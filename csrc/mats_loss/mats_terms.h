// From the clouds' sums to the loss. Ranks that share a batch can add up their sums before this step.
#pragma once

#include <cmath>

#include "common/each_item.h"
#include "mats_loss/mats_loss.h"

namespace toothops {

// The rows of the result, in the order of toothops.MatsLoss.
enum MatsTerm { kTotalTerm, kEntropyTerm, kDiversityTerm, kSelfEntropyTerm, kPseudoLabelTerm, kMatsTerms };
constexpr double kLeastShare = 1e-8;

// An item is a column of the sums. A class with share s and prior r adds s log(s / r) to the diversity, whose slope is
// log(s / r) + 1; both s and r are floored inside the log.
template <class T>
struct MatsTerms {
  const T* sums;           // (batch, kClassShares + classes)
  const int64_t* lengths;  // (batch,) or null; MatsSums has checked them
  const T* prior;          // (batch, classes) if per_cloud, else (classes,)
  bool per_cloud;
  int64_t batch, point_count, classes;
  double alpha, beta, gamma;
  T* parts;     // (kMatsTerms, columns): each term is the sum of its row
  T* jacobian;  // (kMatsTerms, batch, columns)

  TOOTHOPS_ANY_DEVICE int64_t items() const { return kClassShares + classes; }

  TOOTHOPS_ANY_DEVICE void item(int64_t column) const {
    const int64_t columns = items();
    const int term = column == kEntropy       ? kEntropyTerm
                     : column == kSelfEntropy ? kSelfEntropyTerm
                     : column == kPseudoLabel ? kPseudoLabelTerm
                                              : kDiversityTerm;
    const double weight = column == kEntropy       ? 1
                          : column == kSelfEntropy ? beta
                          : column == kPseudoLabel ? gamma
                                                   : alpha;
    double pooled = 0, points = 0, clouds = 0, value = 0;
    for (int64_t b = 0; b < batch; ++b)
      pooled += sums[b * columns + column], points += count(b), clouds += count(b) > 0;
    for (int64_t b = 0; b < batch; ++b) {
      const double sum = sums[b * columns + column];
      double slope = 1 / fmax(points, 1.0), bend = 0;
      if (term == kDiversityTerm) {
        const double share = per_cloud ? sum / fmax(count(b), 1.0) : pooled * slope;
        if (per_cloud) slope = 1 / fmax(count(b) * clouds, 1.0);
        const double expected = prior[per_cloud * b * classes + column - kClassShares];
        bend = share >= kLeastShare ? slope : 0;
        slope *= log(floored(share) / floored(expected));
      }
      value += sum * slope;
      for (int row = 0; row < kMatsTerms; ++row) {
        jacobian[(row * batch + b) * columns + column] = row == term         ? slope + bend
                                                         : row == kTotalTerm ? weight * (slope + bend)
                                                                             : 0;
      }
    }
    for (int row = 0; row < kMatsTerms; ++row) {
      parts[row * columns + column] = row == term ? value : row == kTotalTerm ? weight * value : 0;
    }
  }

  TOOTHOPS_ANY_DEVICE double count(int64_t cloud) const { return lengths ? lengths[cloud] : point_count; }
  TOOTHOPS_ANY_DEVICE static double floored(double share) { return share < kLeastShare ? kLeastShare : share; }
};

}  // namespace toothops
