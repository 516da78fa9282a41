// Of identical points only the first k can be anyone's neighbours. The rest would tie, and pass every filter.
#pragma once

#include <vector>

#include "common/spatial_tree.h"

namespace toothops {
inline namespace TOOTHOPS_ISA {

template <class T>
struct RepeatedRows {
  struct Surplus {
    int32_t row, twin;  // the twin is the last of its kind to be kept, and has the same neighbours
  };

  RepeatedRows(const T* points, int64_t count, int64_t channels, int64_t k) {
    struct Kind {
      uint32_t hash;
      int32_t last, count;
    };
    const int bits = 65 - __builtin_clzll(count);
    const uint64_t mask = (uint64_t(1) << bits) - 1;
    std::vector<Kind> table(mask + 1);
    kept.reserve(count);
    for (int32_t row = 0; row < count; ++row) {
      const T* point = points + row * channels;
      if (!all_finite(point, channels)) continue;
      const uint32_t hash = hash_of(point, channels);
      const auto is_another = [&](const Kind& kind) {
        return kind.count && (kind.hash != hash || !std::equal(point, point + channels, points + kind.last * channels));
      };
      uint64_t at = hash * kGolden >> (64 - bits);
      while (is_another(table[at])) at = (at + 1) & mask;
      if (table[at].count == k) {
        surplus.push_back({row, table[at].last});
      } else {
        table[at] = {hash, row, table[at].count + 1};
        kept.push_back(row);
      }
    }
  }

  std::vector<int32_t> kept;  // finite, and among the first k of their kind
  std::vector<Surplus> surplus;

 private:
  static constexpr uint64_t kGolden = 0x9e3779b97f4a7c15;

  static uint32_t hash_of(const T* point, int64_t channels) {
    using Words = Vec<uint32_t>;
    Words sum{}, salt = Words(lane_numbers<float>()) * 0x85ebca6b;
    for (int64_t c = 0; c < channels; c += kLanes<T>, salt += 0x632be5ab) {
      const Words bits = Words(load(point + c, channels - c) + 0) + salt;  // adding zero turns -0 into 0
      const Words mixed = (bits ^ bits >> 15) * uint32_t(kGolden);
      sum += mixed ^ mixed >> 13;
    }
    return lane_sum(sum);
  }
};

}  // namespace TOOTHOPS_ISA
}  // namespace toothops
