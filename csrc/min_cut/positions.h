#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <vector>

namespace toothops {

// Numbers distinct positions 0, 1, 2... in the order first seen: a hash table with linear probing.
class Positions {
 public:
  using Position = std::array<double, 3>;

  explicit Positions(size_t expected) { rebuild(expected); }

  int32_t number(const Position& position) {
    if (2 * seen_.size() >= slots_.size()) rebuild(2 * seen_.size());
    int32_t& slot = find(position);
    if (slot == kEmpty) {
      slot = seen_.size();
      seen_.push_back(position);
    }
    return slot;
  }

  const Position& operator[](int32_t number) const { return seen_[number]; }
  size_t size() const { return seen_.size(); }

 private:
  static constexpr int32_t kEmpty = -1;

  int32_t& find(const Position& position) {
    uint64_t hash = 0;
    for (double coordinate : position) {
      coordinate += 0.0;  // -0 equals +0, so it must hash alike
      uint64_t bits;
      std::memcpy(&bits, &coordinate, sizeof bits);
      hash = (hash ^ bits ^ bits >> 32) * 0x9e3779b97f4a7c15;
      hash ^= hash >> 29;
    }
    for (size_t at = hash * 0xbf58476d1ce4e5b9 >> 32;; ++at) {
      int32_t& slot = slots_[at & (slots_.size() - 1)];
      if (slot == kEmpty) return slot;
      const Position& other = seen_[slot];
      if (other[0] == position[0] && other[1] == position[1] && other[2] == position[2]) return slot;
    }
  }

  void rebuild(size_t room) {
    size_t slots = 16;
    while (slots < 2 * room) slots *= 2;
    slots_.assign(slots, kEmpty);
    for (size_t number = 0; number < seen_.size(); ++number) find(seen_[number]) = number;
  }

  std::vector<int32_t> slots_;
  std::vector<Position> seen_;
};

}  // namespace toothops
