// What the forward and backward kernels of the MATS loss share: a tile of 32 points, held as rows in shared memory.
//
// The 256 threads work in two ways. For softmaxes and norms, a team of 8 lanes owns a point. For products with the
// prototypes, a lane owns a point and a warp a pack of columns, so one broadcast load feeds 128 float multiply-adds.
#pragma once

#include "common/launch.cuh"
#include "common/matrix.cuh"
#include "common/pack.cuh"
#include "common/warp.cuh"
#include "mats_loss/mats_loss.h"

namespace toothops {

constexpr int kTilePoints = kWarpSize;
constexpr int kPointLanes = 8;
constexpr int kPointTileThreads = kTilePoints * kPointLanes;
constexpr int kPointTileWarps = kPointTileThreads / kWarpSize;

// Rows have odd lengths, and a warp's four teams take rows 8 apart: neither way of working has bank conflicts.
__host__ __device__ constexpr int64_t row_length(int64_t values) { return values | 1; }
__device__ __forceinline__ int team_point() { return lane_id() / kPointLanes * kPointTileWarps + warp_id(); }
__device__ __forceinline__ int team_lane() { return lane_id() % kPointLanes; }

// The sum of term(i) over the team's row. A lane always gets the same i, so teams need no barrier between steps.
template <class Term>
__device__ __forceinline__ auto team_sum(int count, const Term& term) {
  decltype(term(0)) sum = 0;
#pragma unroll 1
  for (int i = team_lane(); i < count; i += kPointLanes) sum += term(i);
  return warp_sum<kPointLanes>(sum);
}

template <class T>
__device__ __forceinline__ T at_least(T value, T least) {
  return value < least ? least : value;  // keeps NaN
}

// A point past the length reads nothing and goes through the motions on zeros: its warp's shuffles need every lane.
template <class T>
__device__ __forceinline__ void load_row(T* row, const T* __restrict__ source, int count, bool counted) {
#pragma unroll 8
  for (int i = team_lane(); i < count; i += kPointLanes) row[i] = counted ? __ldg(source + i) : 0;
}

// Subtracts the row's maximum from it, and returns the sum of the exponentials.
template <class T>
__device__ __forceinline__ T shift_for_softmax(T* row, int count) {
  T top = -INFINITY;
  for (int i = team_lane(); i < count; i += kPointLanes) top = row[i] > top ? row[i] : top;
  top = warp_max<kPointLanes>(top);
  return team_sum(count, [&](int i) { return exp(row[i] -= top); });
}

// Calls store(point, column, value) with each element of rows x matrix. `rows` must be complete: synchronise first.
template <class T, class Store>
__device__ __forceinline__ void multiply_rows(const T* rows, int depth, PaddedMatrix<T> matrix, int columns,
                                              const Store& store) {
  const T* row = rows + lane_id() * row_length(depth);
  for (int column = warp_id() * kPackSize<T>; column < columns; column += kPointTileWarps * kPackSize<T>) {
    Pack<T> sums{};
#pragma unroll 8
    for (int d = 0; d < depth; ++d) {
      const Pack<T> right = *reinterpret_cast<const Pack<T>*>(matrix.values + d * matrix.stride + column);
#pragma unroll
      for (int j = 0; j < kPackSize<T>; ++j) sums[j] += row[d] * right[j];
    }
#pragma unroll
    for (int j = 0; j < kPackSize<T>; ++j) {
      if (column + j < columns) store(lane_id(), column + j, sums[j]);
    }
  }
}

// How the grid divides the points. Each cloud is cut into stretches of whole tiles, and a block takes whole stretches.
template <class T>
struct PointTiling {
  MatsInput<T> input;
  PaddedMatrix<T> transposed_prototypes;
  int64_t stretches, stretch_points;  // of a cloud
  T* workspaces;                      // one a block, for rows too long for shared memory; else null
  size_t shared_bytes;
  unsigned blocks;

  __host__ __device__ static int64_t workspace_values(const MatsInput<T>& in) {
    return kTilePoints * (row_length(in.width) + row_length(in.classes) + row_length(kClassShares + in.classes));
  }

  template <class Kernel>
  PointTiling(const MatsInput<T>& in, Kernel kernel, const CudaContext& context)
      : input(in),
        transposed_prototypes(
            pad_matrix(in.prototypes, in.classes, in.width, Orientation::transposed, kPackSize<T>, context)) {
    const int64_t bytes = workspace_values(in) * sizeof(T);
    const int64_t static_bytes = kTilePoints * sizeof(T);  // of the backward kernel
    const bool fits = bytes + static_bytes <= device_properties().shared_bytes && setting("mats_shared_rows", 1);
    shared_bytes = fits ? bytes : 0;
    const int wanted = std::max(setting("mats_blocks", resident_blocks(kernel, kPointTileThreads, shared_bytes)), 1);
    const int64_t tiles = std::max<int64_t>(divide_up(in.point_count, kTilePoints), 1);
    stretch_points = divide_up(tiles, std::max<int64_t>(wanted / std::max<int64_t>(in.batch, 1), 1)) * kTilePoints;
    stretches = divide_up(tiles * kTilePoints, stretch_points);
    blocks = std::min<int64_t>(in.batch * stretches, wanted);
    workspaces = fits ? nullptr : context.scratch<T>(blocks * workspace_values(in));
  }

  __device__ int64_t length(int64_t cloud) const {
    const int64_t length = input.lengths ? input.lengths[cloud] : input.point_count;
    device_assert(length >= 0 && length <= input.point_count,
                  "mats_loss: lengths must lie between 0 and the number of points");
    return length;
  }
};

// The forward pass of a team's point, up to what both kernels need.
template <class T>
struct PointTile {
  T* directions;  // (points, width): the features or their softmax; over `norm`, a unit vector
  T* cosines;     // (points, classes): the cosines
  T* columns;     // (points, kClassShares + classes): log p, in the places of the class shares

  T *direction, *cosine, *log_p;  // the team's own rows
  T norm;
  int label;

  __device__ explicit PointTile(const PointTiling<T>& tiling) {
    const MatsInput<T>& in = tiling.input;
    directions = tiling.workspaces ? tiling.workspaces + blockIdx.x * tiling.workspace_values(in) : dynamic_smem<T>();
    cosines = directions + kTilePoints * row_length(in.width);
    columns = cosines + kTilePoints * row_length(in.classes);
    direction = directions + team_point() * row_length(in.width);
    cosine = cosines + team_point() * row_length(in.classes);
    log_p = columns + team_point() * row_length(kClassShares + in.classes) + kClassShares;
  }

  // `point` is numbered through the whole batch. Every thread must call it.
  __device__ __forceinline__ void evaluate(const PointTiling<T>& tiling, int64_t point, bool counted) {
    const MatsInput<T>& in = tiling.input;
    load_row(direction, in.features + point * in.width, in.width, counted);
    load_row(log_p, in.logits + point * in.classes, in.classes, counted);
    classify(in, point, counted);
    if (in.similarity == Similarity::softmax_features) {
      const T inverse_total = 1 / shift_for_softmax(direction, in.width);
      for (int d = team_lane(); d < in.width; d += kPointLanes) direction[d] = exp(direction[d]) * inverse_total;
    }
    norm = sqrt(team_sum(in.width, [&](int d) { return direction[d] * direction[d]; }));
    __syncthreads();
    multiply_rows(directions, in.width, tiling.transposed_prototypes, in.classes,
                  [&](int row, int k, T dot) { cosines[row * row_length(in.classes) + k] = dot; });
    __syncthreads();
    const T inverse_norm = 1 / at_least(norm, T(kLeastNorm));
    for (int k = team_lane(); k < in.classes; k += kPointLanes) cosine[k] *= inverse_norm;
    // Cosines lie in [-1, 1], so their softmax needs no shift.
    log_total =
        in.similarity == Similarity::softmax ? log(team_sum(in.classes, [&](int k) { return exp(cosine[k]); })) : 0;
  }

  __device__ T phi(const MatsInput<T>& in, int k) const {
    return in.similarity == Similarity::softmax ? exp(cosine[k] - log_total) : at_least(cosine[k], T(kLeastSimilarity));
  }

  // Of the pseudo-label, or 0 without one; every lane of the team gets it.
  template <class Term>
  __device__ T at_label(const Term& term) const {
    return warp_sum<kPointLanes>(label >= 0 && label % kPointLanes == team_lane() ? term(label) : T(0));
  }

  __device__ T entropy(const MatsInput<T>& in) const {
    return -team_sum(in.classes, [&](int k) { return exp(log_p[k]) * log_p[k]; });
  }

  __device__ T self_entropy(const MatsInput<T>& in) const {
    return -team_sum(in.classes, [&](int k) { return phi(in, k) * log(phi(in, k)); });
  }

 private:
  T log_total;  // of the cosines' softmax

  // Turns the logits into log p, and finds the pseudo-label.
  __device__ __forceinline__ void classify(const MatsInput<T>& in, int64_t point, bool counted) {
    const T total = shift_for_softmax(log_p, in.classes), log_of_total = log(total);
    int first_top = INT32_MAX;
    for (int k = team_lane(); k < in.classes; k += kPointLanes) {
      if (log_p[k] == 0) first_top = min(first_top, k);
      log_p[k] = at_least(log_p[k] - log_of_total, T(kLeastShiftedLogit));
    }
    first_top = warp_min<kPointLanes>(first_top);
    label = 1 / total >= in.threshold ? first_top : -1;
    if (in.labels) {
      const int64_t given = counted ? in.labels[point] : -1;
      device_assert(given >= -1 && given < in.classes, "mats_loss: pseudo_labels must be -1 or a class");
      label = given;
    }
  }
};

}  // namespace toothops
