// Search in more than three dimensions without filters: for small clouds, few queries or a large k. A thread takes a
// group of queries past the cloud, one transposed tile at a time, with lanes across the points.
// Bound by a subtraction and a multiply-add for each channel of each pair.
#pragma once

#include "common/matrix.h"
#include "neighbors/candidates.h"

namespace toothops {
inline namespace TOOTHOPS_ISA {

template <class T>
class FeatureScan {
 public:
  static constexpr int kMostQueries = 32;

  FeatureScan(const CloudSearch<T>& search, int64_t group)
      : search_(search),
        full_(2 * search.wanted() + 256),
        stride_(std::min(full_, search.point_count) + kTile + kLanes<T>),
        selector_(search),
        tile_(search.channels * kTile, T()),
        ranks_(group * stride_),
        indices_(group * stride_) {}

  void run(int64_t begin, int64_t end) {
    const int64_t count = end - begin, channels = search_.channels;
    for (int64_t i = 0; i < count; ++i) found_[i] = {&ranks_[i * stride_], &indices_[i * stride_]};
    for (int64_t first = 0; first < search_.point_count; first += kTile) {
      const int64_t members = std::min<int64_t>(kTile, search_.point_count - first);
      transpose(search_.point(first), channels, members, channels, tile_.data(), kTile);
      int64_t i = 0;
      for (; i + kRows <= count; i += kRows) offer_tile<kRows>(search_.query(begin + i), first, members, found_ + i);
      for (; i < count; ++i) offer_tile<1>(search_.query(begin + i), first, members, found_ + i);
    }
    for (int64_t i = 0; i < count; ++i) selector_.write_row(begin + i, found_[i]);
  }

 private:
  static constexpr int kRows = 4, kVectors = 2, kTile = kVectors * kLanes<T>;

  template <int kCount>
  __attribute__((noinline)) void offer_tile(const T* queries, int64_t first, int64_t members, Candidates<T>* found) {
    const int64_t channels = search_.channels;
    const T *tile = tile_.data(), *next = search_.point(first + members);
    Vec<T> sums[kCount][kVectors];
    TOOTHOPS_UNROLL for (int r = 0; r < kCount; ++r) {
      TOOTHOPS_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = Vec<T>{};
    }
    for (int64_t c = 0; c < channels; ++c) {
      Vec<T> points[kVectors];
      TOOTHOPS_UNROLL for (int v = 0; v < kVectors; ++v) {
        points[v] = load(tile + c * kTile + v * kLanes<T>);
        __builtin_prefetch(next + c * kTile + v * kLanes<T>, 0, 2);
      }
      TOOTHOPS_UNROLL for (int r = 0; r < kCount; ++r) {
        TOOTHOPS_UNROLL for (int v = 0; v < kVectors; ++v) {
          const Vec<T> difference = points[v] - queries[r * channels + c];
          sums[r][v] = multiply_add(difference, difference, sums[r][v]);
        }
      }
    }
    TOOTHOPS_UNROLL for (int r = 0; r < kCount; ++r) {
      Candidates<T> local = found[r];
      TOOTHOPS_UNROLL for (int v = 0; v < kVectors; ++v) {
        const Ints<T> index =
            Ints<T>(Vec<std::make_unsigned_t<Int<T>>>(lane_numbers<T>() + v * kLanes<T>) + uint32_t(first));
        const Vec<T> rank = search_.by_index ? __builtin_convertvector(index, Vec<T>) : sums[r][v];
        // Points come in index order, so one that ties with the bound has lost.
        const unsigned wanted = lanes_less(sums[r][v], splat(search_.sq_radius)) & lanes_less(rank, splat(local.bound));
        if (wanted) local.append(rank, index, wanted & first_lanes<T>(std::max<int64_t>(members - v * kLanes<T>, 0)));
      }
      found[r].size = local.size;
    }
    for (int r = 0; r < kCount; ++r) {
      if (found[r].size >= full_) selector_.cut(found[r]);
    }
  }

  const CloudSearch<T>& search_;
  const int64_t full_, stride_;
  Selector<T> selector_;
  Buffer<T> tile_, ranks_;  // the tile is (channels, kTile)
  Buffer<Int<T>> indices_;
  Candidates<T> found_[kMostQueries];
};

template <class T>
void scan_features(const CloudSearch<T>& search) {
  const int64_t worth_a_thread = divide_up(1 << 17, search.point_count * search.channels);
  const int64_t group = std::min<int64_t>(std::max(divide_up(search.query_count, thread_count()), worth_a_thread),
                                          FeatureScan<T>::kMostQueries);
  parallel_workers(divide_up(search.query_count, group), [&](TaskQueue& tasks) {
    FeatureScan<T> scan(search, group);
    for (int64_t task; tasks.pop(task);) scan.run(task * group, std::min(search.query_count, (task + 1) * group));
  });
}

}  // namespace TOOTHOPS_ISA
}  // namespace toothops
