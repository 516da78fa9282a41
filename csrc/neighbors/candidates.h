// Selection for any k: candidates are appended unsorted, cut back by a threshold now and then, and sorted once.
// Both steps count comparisons in vectors, so that no branch depends on the data.
#pragma once

#include <utility>

#include "common/buffer.h"
#include "neighbors/cloud_search.h"

namespace toothops {
inline namespace TOOTHOPS_ISA {

// One query's candidates, in memory that the caller owns, with a vector's room to spare.
// They are ordered by (rank, index); the rank is the distance, or in a search by index the index again.
template <class T>
struct Candidates {
  T* rank;
  Int<T>* index;
  int64_t size = 0;
  T bound = kInfinity<T>;  // nothing after (bound, bound_index) can be among the first k any more
  Int<T> bound_index = INT32_MAX;

  bool could_take(T new_rank, Int<T> new_index) const {
    return (new_rank < bound) | ((new_rank == bound) & (new_index < bound_index));
  }

  // Without a branch, since about half of the offers fail.
  TOOTHOPS_INLINE void offer(const CloudSearch<T>& search, T distance, int32_t point) {
    const T new_rank = search.by_index ? T(point) : distance;
    rank[size] = new_rank;
    index[size] = point;
    size += (distance < search.sq_radius) & could_take(new_rank, point);
  }

  TOOTHOPS_INLINE void append(Vec<T> ranks, Ints<T> indices, unsigned lanes) {
    store_selected(rank + size, ranks, lanes);
    store_selected(index + size, indices, lanes);
    size += __builtin_popcount(lanes);
  }
};

// A thread's scratch for cutting and sorting candidates.
template <class T>
class Selector {
 public:
  explicit Selector(const CloudSearch<T>& search) : search_(search), k_(search.wanted()) {}

  // A cut leaves at most this many.
  static int64_t kept(int64_t k) { return k + k / (k < kFew ? 3 : 8); }

  // Needs at least k candidates. Drops some that are not among the first k, and tightens the bound.
  void cut(Candidates<T>& candidates) {
    if (candidates.size > kFew && cut_by_threshold(candidates)) return;
    sort(candidates);
    candidates.size = k_;
    candidates.bound = candidates.rank[k_ - 1];
    candidates.bound_index = candidates.index[k_ - 1];
  }

  void write_row(int64_t query, Candidates<T>& candidates) {
    if (candidates.size > std::max(kFew, kept(k_) + 16)) cut_by_threshold(candidates);
    sort(candidates);
    const CloudSearch<T> search = search_;
    const T* at = search.query(query);
    T* const rank = candidates.rank;
    const Int<T>* index = candidates.index;
    const int64_t found = std::min(candidates.size, k_);
    if (search.by_index) search.measure(at, index, found, rank);
    search.write_row(query, found, [&](int64_t i) -> Neighbor<T> { return {index[i], rank[i]}; });
  }

 private:
  static constexpr int64_t kFew = 48, kWidestWindow = 96;
  static constexpr int kWidth = kLanes<T>;
  using I = Int<T>;

  // Fills the last vector with `filler`.
  static void pad(const Candidates<T>& candidates, T filler) {
    store(candidates.rank + candidates.size, splat(filler));
  }

  static std::pair<T, T> rank_range(const Candidates<T>& candidates) {
    pad(candidates, candidates.rank[0]);
    Vec<T> least = load(candidates.rank), most = least;
    for (int64_t i = kWidth; i < candidates.size; i += kWidth) {
      least = lesser(least, load(candidates.rank + i));
      most = greater(most, load(candidates.rank + i));
    }
    return {lane_min(least), lane_max(most)};
  }

  // Ranks are close to evenly spread on a surface, so a few interpolated counts find the threshold. Ties defeat it.
  bool cut_by_threshold(Candidates<T>& candidates) const {
    auto [low, high] = rank_range(candidates);
    pad(candidates, kInfinity<T>);
    const int64_t size = candidates.size, enough = kept(k_);
    int64_t within_low = 0, within_high = size;
    for (int attempt = 0; within_high > enough; ++attempt) {
      if (attempt == 12 || !(low < high)) return false;
      const T share = attempt % 3 == 2 ? T(0.5) : (T(k_ + enough) / 2 - within_low) / (within_high - within_low);
      const T threshold = low + (high - low) * share;
      int64_t within = 0;
      for (int64_t i = 0; i < size; i += kWidth) {
        within += __builtin_popcount(lanes_at_most(load(candidates.rank + i), splat(threshold)));
      }
      const bool too_few = within < k_;
      low = too_few ? threshold : low, within_low = too_few ? within : within_low;
      high = too_few ? high : threshold, within_high = too_few ? within_high : within;
    }
    Candidates<T> rest{candidates.rank, candidates.index};
    for (int64_t i = 0; i < size; i += kWidth) {
      const Vec<T> ranks = load(candidates.rank + i);
      rest.append(ranks, load(candidates.index + i), lanes_at_most(ranks, splat(high)));
    }
    candidates.size = rest.size;
    if (high < candidates.bound) candidates.bound = high, candidates.bound_index = INT32_MAX;
    return true;
  }

  // -1 where (rank, index) comes before the other. Ranks are not negative, so their bits order as they do.
  static TOOTHOPS_INLINE Ints<T> before(Ints<T> rank, Ints<T> index, Ints<T> other_rank, Ints<T> other_index) {
    return rank + (index < other_index) < other_rank;
  }

  void sort(const Candidates<T>& candidates) {
    const int64_t size = candidates.size;
    if (size < 2) return;
    I* const ranks = ranks_.reserve(size + 2 * kWidestWindow) + kWidestWindow;
    I* const indices = indices_.reserve(size + 2 * kWidestWindow) + kWidestWindow;
    I* const places = places_.reserve(size);
    if (size <= 2 * kFew) {
      place_among_all(candidates, ranks, indices, places);
    } else if (const int64_t window = fill_buckets(candidates, ranks, indices); window <= kWidestWindow) {
      place_within_window(size, window, ranks, indices, places);
    } else {
      for (int64_t i = 0; i < size; ++i) order_.reserve(size)[i] = {ranks[i], indices[i]};
      std::sort(order_.data(), order_.data() + size);
      for (int64_t i = 0; i < size; ++i) ranks[i] = order_[i].first, indices[i] = order_[i].second, places[i] = i;
    }
    T* const sorted_ranks = candidates.rank;
    I* const sorted_indices = candidates.index;
    for (int64_t i = 0; i < size; ++i) {
      const I place = places[i];
      sorted_ranks[place] = bit_cast<T>(ranks[i]);
      sorted_indices[place] = indices[i];
    }
  }

  void place_among_all(const Candidates<T>& candidates, I* ranks, I* indices, I* places) const {
    const int64_t size = candidates.size;
    for (int64_t i = 0; i < size; i += kWidth) {
      store(ranks + i, Ints<T>(load(candidates.rank + i)));
      store(indices + i, load(candidates.index + i));
    }
    // Without ties one comparison is enough, and only then do the places add up to 0 + 1 + ... + (size - 1).
    const I* keys = search_.by_index ? indices : ranks;
    Ints<T> total{};
    for (int64_t i = 0; i < size; i += 2 * kWidth) {
      const int64_t second = i + kWidth < size ? i + kWidth : i;
      const Ints<T> key[2] = {load(keys + i), load(keys + second)};
      Ints<T> place[2] = {};
      for (int64_t j = 0; j < size; ++j) {
        count_less(place[0], splat(keys[j]), key[0]);
        count_less(place[1], splat(keys[j]), key[1]);
      }
      store(places + i, place[0]);
      store(places + second, place[1]);
      total += place[0] & (lane_numbers<T>() < I(size - i));
      total += place[1] & (lane_numbers<T>() < I(size - i - kWidth));
    }
    if (lane_sum(total) == size * (size - 1) / 2) return;
    for (int64_t i = 0; i < size; i += kWidth) {
      const Ints<T> rank = load(ranks + i), index = load(indices + i);
      Ints<T> place{};
      for (int64_t j = 0; j < size; ++j) place -= before(splat(ranks[j]), splat(indices[j]), rank, index);
      store(places + i, place);
    }
  }

  // A counting sort into equal ranges of rank. Returns the fullest bucket's size: nothing is further from its place.
  int64_t fill_buckets(const Candidates<T>& candidates, I* ranks, I* indices) {
    const int64_t size = candidates.size, count = size / 2;
    const auto [low, high] = rank_range(candidates);
    const T scale = lesser(count / (high - low), std::numeric_limits<T>::max());
    I *const buckets = places_.data(), *const starts = starts_.assign(count, 0);
    for (int64_t i = 0; i < size; i += kWidth) {
      const Ints<T> bucket = __builtin_convertvector((load(candidates.rank + i) - low) * scale, Ints<T>);
      store(buckets + i, lesser(bucket, splat<I>(count - 1)));
    }
    for (int64_t i = 0; i < size; ++i) ++starts[buckets[i]];
    I total = 0, fullest = 0;
    for (int64_t b = 0; b < count; ++b)
      fullest = std::max(fullest, starts[b]), total += std::exchange(starts[b], total);
    for (int64_t i = 0; i < size; ++i) {
      const I to = starts[buckets[i]]++;
      ranks[to] = bit_cast<I>(candidates.rank[i]);
      indices[to] = candidates.index[i];
    }
    return fullest;
  }

  static void place_within_window(int64_t size, int64_t window, I* ranks, I* indices, I* places) {
    std::fill_n(ranks - window, window, -1);
    std::fill_n(ranks + size, window + kWidth, bit_cast<I>(kInfinity<T>));
    for (int64_t i = 0; i < size; i += kWidth) {
      const Ints<T> rank = load(ranks + i), index = load(indices + i);
      Ints<T> place = lane_numbers<T>() + I(i);
      for (int64_t step = 1; step < window; ++step) {
        place -= before(load(ranks + i + step), load(indices + i + step), rank, index);
        place += before(rank, index, load(ranks + i - step), load(indices + i - step));
      }
      store(places + i, place);
    }
  }

  const CloudSearch<T>& search_;
  const int64_t k_;
  Buffer<I> ranks_, indices_, places_, starts_;
  Buffer<std::pair<I, I>> order_;
};

}  // namespace TOOTHOPS_ISA
}  // namespace toothops
