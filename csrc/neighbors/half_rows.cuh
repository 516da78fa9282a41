// Features as the tensor cores take them: centred, scaled by a power of two and rounded to half, cloud by cloud.
#pragma once

#include "common/launch.cuh"
#include "neighbors/neighbors.h"
// After launch.cuh, which brings the runtime's header.
#include <cuda_fp16.h>

namespace toothops::gpu {

constexpr int kFragmentSide = 16;

// Each stored value v is within kRelativeRounding |v| + kAbsoluteRounding of the exactly centred and scaled one. The
// first covers a float subtraction and the rounding to half; the second, values under 2^-14, which are stored as zero.
constexpr float kRelativeRounding = 0x1.04p-11f;
constexpr float kAbsoluteRounding = 0x1p-13f;

// The squared norm of a row that is not finite or lies past its cloud's length. Its values are zeros.
// Stored values are at most 2^14, so no real norm, product or distance comes near kUnreachable.
constexpr float kAbsentNorm = 0x1p100f;
constexpr float kUnreachable = 0x1p90f;

struct HalfRows {
  __half* values;   // (batch, count, width)
  float* sq_norms;  // (batch, count), of the stored values
  int64_t count;
  int width;  // the channels, filled up with zeros to a multiple of kFragmentSide
};

struct HalfClouds {
  HalfRows queries, points;
};

HalfClouds round_to_half(const NeighborSearch<float>& search, const CudaContext& context);

}  // namespace toothops::gpu
