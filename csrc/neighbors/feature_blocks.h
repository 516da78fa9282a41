// Feature vectors laid out for the search: centred, projected on their main directions, and split into compact blocks.
#pragma once

#include <numeric>
#include <vector>

#include "common/matrix.h"
#include "common/spatial_tree.h"

namespace toothops {
inline namespace TOOTHOPS_ISA {

constexpr int kBlock = 96, kDirections = 16;

// A centre and orthonormal directions, from a sample. Any choice gives exact results; a good one prunes more.
template <class T>
struct FeatureFrame {
  FeatureFrame(const T* points, const std::vector<int32_t>& rows, int64_t channels)
      : channels(channels), center(1, channels), directions(channels, kDirections) {
    const int64_t count = std::min<int64_t>(rows.size() / 8 + 1, 192);
    const auto sampled = [&](int64_t i, int64_t of) { return points + rows[i * rows.size() / of] * channels; };
    for (int64_t c = 0; c < channels; ++c) {
      T some[9];  // a median, which an outlier cannot drag away
      for (int i = 0; i < 9; ++i) some[i] = sampled(i, 9)[c];
      std::nth_element(some, some + 4, some + 9);
      center.row(0)[c] = some[4];
    }
    const Matrix<T> sample(count, channels), along(count, kDirections), basis(kDirections, channels);
    for (int64_t i = 0; i < count; ++i) centered(sampled(i, count), sample.row(i));
    for (int d = 0; d < kDirections; ++d) centered(sampled(2 * d + 1, 2 * kDirections), basis.row(d));
    for (int round = 0;; ++round) {
      orthonormalize(basis);
      transpose(basis.row(0), basis.stride, kDirections, channels, directions.row(0), directions.stride);
      multiply(sample.view(), directions, along, count, channels, kDirections);
      if (round == 2) break;
      multiply(along.view().transposed(), sample, basis, kDirections, count, channels);
    }
    T projected = 0, total = 0;
    for (int64_t i = 0; i < count; ++i) {
      projected += dot(along.row(i), along.row(i), kDirections);
      total += dot(sample.row(i), sample.row(i), channels);
    }
    projection_filters = channels > 2 * kDirections && projected > T(0.75) * total;
  }

  // On rows that are zero up to the next whole vector.
  static T dot(const T* a, const T* b, int64_t count) {
    Vec<T> sum{};
    for (int64_t c = 0; c < count; c += kLanes<T>) sum = multiply_add(load(a + c), load(b + c), sum);
    return lane_sum(sum);
  }

  void centered(const T* point, T* to) const {
    for (int64_t c = 0; c < channels; c += kLanes<T>)
      store(to + c, load(point + c, channels - c) - load(center.row(0) + c));
  }

  const int64_t channels;
  const Matrix<T> center, directions;
  bool projection_filters;

 private:
  // Gram-Schmidt, twice for accuracy. A direction that nothing is left of becomes zero, which is harmless.
  void orthonormalize(const Matrix<T>& basis) const {
    for (int d = 0; d < kDirections; ++d) {
      T* direction = basis.row(d);
      for (int pass = 0; pass < 2; ++pass) {
        for (int e = 0; e < d; ++e)
          add_scaled(direction, basis.row(e), -dot(direction, basis.row(e), channels), channels);
        const T sq_norm = dot(direction, direction, channels), scale = 1 / std::sqrt(sq_norm);
        const bool usable = sq_norm > (pass ? T(0.5) : T(1e-30)) && sq_norm < kInfinity<T>;
        for (int64_t c = 0; c < channels; ++c) direction[c] = usable ? direction[c] * scale : 0;
      }
    }
  }
};

// Vectors in one space, either the centred features or their projections, as (block, dimension, kBlock).
template <class T>
struct PackedVectors {
  int64_t dimensions;
  Buffer<T> values;
  // Half of each squared norm, less a margin for rounding; NaN if it overflows. For any two vectors,
  // half_norm + half_norm' - dot is at most half their distance as CloudSearch computes it, or is NaN.
  Buffer<T> half_norms;

  const T* block(int64_t at) const { return &values[at * dimensions * kBlock]; }
};

template <class T>
class FeatureBlocks {
 public:
  struct Box {
    T low[kDirections], high[kDirections];
  };

  FeatureBlocks(const T* points, std::vector<int32_t> members, const FeatureFrame<T>& frame)
      : rows(std::move(members)),
        size(rows.size()),
        count(divide_up(size, kBlock)),
        boxes(count),
        most_half_norms(count * kBlock, kInfinity<T>) {
    for (auto [space, dimensions] : {std::pair(&full, frame.channels), std::pair(&projected, int64_t(kDirections))}) {
      space->dimensions = dimensions;
      space->values.reserve(count * dimensions * kBlock);
      space->half_norms.reserve(count * kBlock);
    }
    if (count > 1) order_rows(points, frame);
    for_blocks(points, frame, [&](int64_t block, int members, const Matrix<T>& centered, const Matrix<T>& along) {
      pack(block, members, centered, along);
    });
  }

  // A lower bound on the squared distance between the members of two blocks.
  static T sq_gap(const Box& a, const Box& b) {
    Vec<T> sum{};
    for (int d = 0; d < kDirections; d += kLanes<T>) {
      const Vec<T> apart =
          greater(greater(load(a.low + d) - load(b.high + d), load(b.low + d) - load(a.high + d)), Vec<T>{});
      sum = multiply_add(apart, apart, sum);
    }
    return lesser(lane_sum(sum), std::numeric_limits<T>::max()) * T(0.999);
  }

  std::vector<int32_t> rows;  // the point in each position
  const int64_t size, count;
  Buffer<Box> boxes;
  PackedVectors<T> full, projected;
  Buffer<T> most_half_norms;  // as full.half_norms with the margin added, so that the sum is at least half the distance

 private:
  template <class Body>
  void for_blocks(const T* points, const FeatureFrame<T>& frame, const Body& body) const {
    parallel_workers(count, [&](TaskQueue& blocks) {
      const Matrix<T> centered(kBlock, frame.channels), along(kBlock, kDirections);
      for (int64_t block; blocks.pop(block);) {
        const int members = std::min<int64_t>(kBlock, size - block * kBlock);
        for (int i = 0; i < members; ++i)
          frame.centered(points + rows[block * kBlock + i] * frame.channels, centered.row(i));
        multiply(centered.view(), frame.directions, along, members, frame.channels, kDirections);
        body(block, members, centered, along);
      }
    });
  }

  struct Item {
    float key;
    int32_t position;
  };

  void order_rows(const T* points, const FeatureFrame<T>& frame) {
    T* const projections = projected.values.data();  // free until the blocks are packed
    for_blocks(points, frame, [&](int64_t block, int members, const Matrix<T>&, const Matrix<T>& along) {
      for (int i = 0; i < members; ++i)
        std::copy_n(along.row(i), kDirections, projections + (block * kBlock + i) * kDirections);
    });
    std::vector<Item> items(size);
    for (int64_t i = 0; i < size; ++i) items[i].position = i;
    split(items.data(), size, projections);
    std::vector<int32_t> ordered(size);
    for (int64_t i = 0; i < size; ++i) ordered[i] = rows[items[i].position];
    rows.swap(ordered);
  }

  // The first part of each split is a power of two of blocks, so blocks whose numbers differ in low bits are close.
  static void split(Item* items, int64_t size, const T* projections) {
    if (size <= kBlock / 4) return;
    int64_t first = kBlock / 4;
    while (2 * first < size) first *= 2;
    T sum[kDirections] = {}, sum_of_squares[kDirections] = {};
    const int64_t samples = std::min<int64_t>(size, 32);
    for (int64_t i = 0; i < samples; ++i) {
      const T* along = projections + int64_t(items[i * size / samples].position) * kDirections;
      for (int d = 0; d < kDirections; ++d) sum[d] += along[d], sum_of_squares[d] += along[d] * along[d];
    }
    for (int d = 0; d < kDirections; ++d) sum_of_squares[d] -= sum[d] * sum[d] / samples;
    const int widest = std::max_element(sum_of_squares, sum_of_squares + kDirections) - sum_of_squares;
    for (int64_t i = 0; i < size; ++i) {
      items[i].key = lesser<float>(projections[int64_t(items[i].position) * kDirections + widest], kInfinity<float>);
    }
    std::nth_element(items, items + first, items + size, [](Item a, Item b) { return a.key < b.key; });
    split(items, first, projections);
    split(items + first, size - first, projections);
  }

  // With u the unit roundoff and C channels: centring, the product, the norms and the final distance each err by at
  // most (C + 2) u of the two squared norms, times 2 or 4. A projected coordinate errs by C u |x|, which over 16 of
  // them is 16 C u of the squared norms. Products that underflow lose less than the least normal number each.
  void pack(int64_t block, int members, const Matrix<T>& centered, const Matrix<T>& along) {
    const int64_t channels = full.dimensions;
    constexpr T kEpsilon = std::numeric_limits<T>::epsilon(), kTiny = std::numeric_limits<T>::min();
    Box box;
    std::fill_n(box.low, kDirections, kInfinity<T>), std::fill_n(box.high, kDirections, -kInfinity<T>);
    for (int i = 0; i < members; ++i) {
      const T sq_norm = FeatureFrame<T>::dot(centered.row(i), centered.row(i), channels);
      const T sq_projection = FeatureFrame<T>::dot(along.row(i), along.row(i), kDirections);
      const bool overflows = !(sq_norm < std::numeric_limits<T>::max() / 16);
      const T margin = overflows ? NAN : (channels + 16) * (kEpsilon * sq_norm + kTiny);
      full.half_norms[block * kBlock + i] = sq_norm / 2 - 2 * margin;
      most_half_norms[block * kBlock + i] = sq_norm / 2 + 3 * margin;
      projected.half_norms[block * kBlock + i] = sq_projection / 2 - 12 * margin;
      const T slack = 8 * (channels + 16) * kEpsilon * std::sqrt(sq_norm) + std::sqrt(channels * kTiny);
      for (int d = 0; d < kDirections; ++d) {
        box.low[d] = overflows ? -kInfinity<T> : lesser(box.low[d], along.row(i)[d] - slack);
        box.high[d] = overflows ? kInfinity<T> : greater(box.high[d], along.row(i)[d] + slack);
      }
    }
    boxes[block] = box;
    for (auto [space, from] : {std::pair(&full, &centered), std::pair(&projected, &along)}) {
      T* to = &space->values[block * space->dimensions * kBlock];
      if (members < kBlock) std::fill_n(to, space->dimensions * kBlock, T());
      std::fill_n(&space->half_norms[block * kBlock + members], kBlock - members, kInfinity<T>);
      transpose(from->row(0), from->stride, members, space->dimensions, to, kBlock);
    }
  }
};

}  // namespace TOOTHOPS_ISA
}  // namespace toothops
