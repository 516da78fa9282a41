// Scores of queries against points on the tensor cores: score = q . p - |p|^2 / 2, so |q - p|^2 = |q|^2 - 2 score.
//
// A block owns 128 queries and every `parts`-th tile of 64 points, which pass through shared memory 64 channels at a
// time. A warp owns 16 of the queries; its 16 x 64 scores stay in registers and go to a visitor. On sm_86 the tensor
// cores bound it: a product takes an SM 16 cycles, and loading its operands from shared memory about 7.
#pragma once

#include "common/warp.cuh"
#include "neighbors/half_rows.cuh"
// After the runtime's header.
#include <mma.h>

namespace toothops::gpu {

namespace wmma = nvcuda::wmma;

constexpr int kSweepThreads = 256;
constexpr int kSweepQueries = kSweepThreads / kWarpSize * kFragmentSide;
constexpr int kTileFragments = 4;
constexpr int kTilePoints = kTileFragments * kFragmentSide;
constexpr int kStageChannels = 64;
// The 8 spare values put the rows of a fragment in different banks. Rows are then 16 bytes aligned, which is what the
// programming guide asks of wmma, and what the LDSM that it compiles to needs. The PTX manual asks for 32.
constexpr int kStagePitch = 72;

template <class Use, class T, class Layout = void>
using Fragment = wmma::fragment<Use, kFragmentSide, kFragmentSide, kFragmentSide, T, Layout>;
using Scores = Fragment<wmma::accumulator, float>;

// The block's dynamic shared memory.
struct SweepStage {
  __half queries[kSweepQueries][kStagePitch];
  __half points[kTilePoints][kStagePitch];
  float first_scores[kFragmentSide][kStagePitch];  // -|p|^2 / 2 in every row, which the products are added to
};

struct Sweep {
  HalfClouds clouds;
  int query_blocks;  // of a cloud
  int parts;
  int thinning_bits;  // only one point in 2^thinning_bits is scored

  __device__ int64_t cloud() const { return blockIdx.x / parts / query_blocks; }
  __device__ uint32_t first_query() const { return blockIdx.x / parts % query_blocks * kSweepQueries; }
  __device__ int part() const { return blockIdx.x % parts; }

  // Each column picks from a run of points of its own, by a hash, so that periodic data is sampled fairly.
  __device__ uint32_t point_of(uint32_t column) const {
    return column << thinning_bits | (column * 0x9e3779b1u >> 24 & ((1u << thinning_bits) - 1));
  }

  // Calls visit(first column, scores) for each tile. Absent points score -kAbsentNorm / 2.
  template <class Visit>
  __device__ void run(Visit visit) const {
    SweepStage& stage = *dynamic_smem<SweepStage>();
    const uint32_t columns = ((clouds.points.count - 1) >> thinning_bits) + 1, first_column = part() * kTilePoints;
    const int width = clouds.points.width;
    for (uint32_t first = first_column; first < columns; first += parts * kTilePoints) {
      Scores scores[kTileFragments];
      for (int channel = 0; channel < width; channel += kStageChannels) {
        __syncthreads();
        if (width > kStageChannels || first == first_column) {
          copy(clouds.queries, channel, stage.queries, [&](int row) { return first_query() + row; });
        }
        copy(clouds.points, channel, stage.points, [&](int row) { return point_of(first + row); });
        if (channel == 0) stage_first_scores(first, stage);
        __syncthreads();
        multiply(stage, channel == 0, min(width - channel, kStageChannels), scores);
      }
      visit(first, scores);
    }
  }

 private:
  template <int Rows, class SourceRow>
  __device__ void copy(const HalfRows& source, int first_channel, __half (&staged)[Rows][kStagePitch],
                       SourceRow source_row) const {
    constexpr int kPieceChannels = sizeof(uint4) / sizeof(__half), kRowPieces = kStageChannels / kPieceChannels;
    const int channel = threadIdx.x % kRowPieces * kPieceChannels;
    if (first_channel + channel >= source.width) return;
    const __half* values = source.values + cloud() * source.count * source.width + first_channel + channel;
#pragma unroll
    for (int step = 0; step < Rows; step += kSweepThreads / kRowPieces) {
      const int row = step + threadIdx.x / kRowPieces;
      const int64_t index = source_row(row);
      uint4 piece{};
      if (index < source.count) piece = __ldg(reinterpret_cast<const uint4*>(values + index * source.width));
      *reinterpret_cast<uint4*>(&staged[row][channel]) = piece;
    }
  }

  __device__ void stage_first_scores(uint32_t first, SweepStage& stage) const {
    const HalfRows& points = clouds.points;
    const uint32_t column = threadIdx.x % kTilePoints, index = point_of(first + column);
    const float sq_norm = index < points.count ? __ldg(points.sq_norms + cloud() * points.count + index) : kAbsentNorm;
#pragma unroll
    for (int step = 0; step < kFragmentSide; step += kSweepThreads / kTilePoints) {
      stage.first_scores[step + threadIdx.x / kTilePoints][column] = -0.5f * sq_norm;
    }
  }

  __device__ static void multiply(const SweepStage& stage, bool begin, int channels, Scores (&scores)[kTileFragments]) {
    if (begin) {
#pragma unroll
      for (int i = 0; i < kTileFragments; ++i) {
        wmma::load_matrix_sync(scores[i], &stage.first_scores[0][i * kFragmentSide], kStagePitch, wmma::mem_row_major);
      }
    }
#pragma unroll 1
    for (int channel = 0; channel < channels; channel += kFragmentSide) {
      Fragment<wmma::matrix_a, __half, wmma::row_major> queries;
      wmma::load_matrix_sync(queries, &stage.queries[warp_id() * kFragmentSide][channel], kStagePitch);
#pragma unroll
      for (int i = 0; i < kTileFragments; ++i) {
        Fragment<wmma::matrix_b, __half, wmma::col_major> points;
        wmma::load_matrix_sync(points, &stage.points[i * kFragmentSide][channel], kStagePitch);
        wmma::mma_sync(scores[i], queries, points, scores[i]);
      }
    }
  }
};

}  // namespace toothops::gpu
