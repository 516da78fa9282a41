#pragma once

#include <cstdint>
#include <numeric>
#include <vector>

namespace toothops {

// Items grouped by a small integer key, by counting sort: a graph's arcs by their tail, for example.
template <class Item>
class Buckets {
 public:
  // `each(put)` calls put(key, item) for every item. It runs twice.
  template <class Each>
  Buckets(int64_t keys, const Each& each) : starts_(keys + 2) {
    each([&](int64_t key, const Item&) { ++starts_[key + 2]; });
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    items_.resize(starts_.back());
    each([&](int64_t key, const Item& item) { items_[starts_[key + 1]++] = item; });
  }

  struct Range {
    Item *first, *last;
    Item* begin() const { return first; }
    Item* end() const { return last; }
  };
  Range operator[](int64_t key) { return {items_.data() + starts_[key], items_.data() + starts_[key + 1]}; }

 private:
  std::vector<int32_t> starts_;
  std::vector<Item> items_;
};

}  // namespace toothops
