// Finds each cloud's centre, then its extent about that, then rounds. A warp owns a row and a lane every 32nd channel.
// The features are read twice from global memory, and launches bound all but the largest inputs.
#include "neighbors/half_rows.cuh"
#include "neighbors/query.cuh"

namespace toothops::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarpSize;

// Everything is computed on a quarter of the input, so that no difference overflows.
struct Frame {
  float* centres;     // (batch, channels)
  uint32_t* extents;  // (batch,): the bits of the largest finite magnitude about the centre

  __device__ float centred(const Clouds<float>& clouds, int64_t cloud, const float* row, int channel) const {
    return 0.25f * row[channel] - centres[cloud * clouds.channels + channel];
  }

  // Brings the extent to just under 2^14. The cap keeps what the exact distance loses to underflow, at most 2^-150 a
  // channel in its square, below kAbsoluteRounding a channel.
  __device__ float scale(int64_t cloud) const {
    constexpr int kBias = 127, kMantissaBits = 23;
    const int exponent = static_cast<int>(extents[cloud] >> kMantissaBits) - kBias;
    return __uint_as_float((min(13 - exponent, 56) + kBias) << kMantissaBits);
  }
};

// Any centre gives the right result, and the mean of a sample makes the margins nearly as small as the true mean does.
// A block owns 32 channels of a cloud.
__global__ void __launch_bounds__(kThreads) find_centres(Clouds<float> points, int blocks_per_cloud, Frame frame) {
  constexpr int kSamples = 128;
  __shared__ float sums[kWarps][kWarpSize];
  __shared__ int counts[kWarps][kWarpSize];
  const int64_t cloud = blockIdx.x / blocks_per_cloud, length = points.length(cloud);
  const int channel = blockIdx.x % blocks_per_cloud * kWarpSize + lane_id();
  float sum = 0;
  int count = 0;
  if (channel < points.channels && length > 0) {
    for (int sample = warp_id(); sample < kSamples; sample += kWarps) {
      const float value = points.row(cloud, sample * length / kSamples)[channel];
      if (isfinite(value)) sum += value / (4 * kSamples), ++count;
    }
  }
  sums[warp_id()][lane_id()] = sum;
  counts[warp_id()][lane_id()] = count;
  __syncthreads();
  if (warp_id() > 0 || channel >= points.channels) return;
  for (int warp = 1; warp < kWarps; ++warp) sum += sums[warp][lane_id()], count += counts[warp][lane_id()];
  frame.centres[cloud * points.channels + channel] = sum / max(count, 1) * kSamples;
  if (channel == 0) frame.extents[cloud] = 0;
}

// In the two kernels below, `parts` blocks share a cloud's rows.
__device__ uint32_t first_row(int parts) { return blockIdx.x % parts * kWarps + warp_id(); }

__global__ void __launch_bounds__(kThreads) find_extents(Clouds<float> clouds, int parts, Frame frame) {
  const int64_t cloud = blockIdx.x / parts;
  const uint32_t length = clouds.length(cloud);
  float extent = 0;
  for (uint32_t row = first_row(parts); row < length; row += parts * kWarps) {
    for (int channel = lane_id(); channel < clouds.channels; channel += kWarpSize) {
      const float value = frame.centred(clouds, cloud, clouds.row(cloud, row), channel);
      if (isfinite(value)) extent = max(extent, fabsf(value));
    }
  }
  const uint32_t largest = warp_max(to_bits(extent));
  if (lane_id() == 0) atomicMax(&frame.extents[cloud], largest);
}

__global__ void __launch_bounds__(kThreads) round_rows(Clouds<float> clouds, int parts, Frame frame, HalfRows rounded) {
  const int64_t cloud = blockIdx.x / parts;
  const uint32_t length = clouds.length(cloud);
  const float scale = frame.scale(cloud);
  for (uint32_t row = first_row(parts); row < clouds.count; row += parts * kWarps) {
    const float* source = clouds.row(cloud, row);
    bool usable = row < length;
    for (int channel = lane_id(); usable && channel < clouds.channels; channel += kWarpSize) {
      usable = isfinite(source[channel]);
    }
    usable = __all_sync(kFullWarp, usable);

    float sq_norm = 0;
    for (int channel = lane_id(); channel < rounded.width; channel += kWarpSize) {
      const float value =
          usable && channel < clouds.channels ? frame.centred(clouds, cloud, source, channel) * scale : 0;
      const __half stored = __float2half_rn(fabsf(value) < 0x1p-14f ? 0.f : value);
      rounded.values[(cloud * clouds.count + row) * rounded.width + channel] = stored;
      sq_norm += square(__half2float(stored));
    }
    sq_norm = warp_sum(sq_norm);
    if (lane_id() == 0) rounded.sq_norms[cloud * clouds.count + row] = usable ? sq_norm : kAbsentNorm;
  }
}

int parts_of(const Clouds<float>& clouds) {
  return std::min(divide_up(clouds.count, kWarps), divide_up(4 * device_properties().sm_count, clouds.batch));
}

void widen_extents(const Clouds<float>& clouds, const Frame& frame, const CudaContext& context) {
  const int parts = parts_of(clouds);
  launch(find_extents, static_cast<unsigned>(clouds.batch * parts), kThreads, 0, context, clouds, parts, frame);
}

HalfRows round_clouds(const Clouds<float>& clouds, const Frame& frame, const CudaContext& context) {
  const int parts = parts_of(clouds), width = divide_up(clouds.channels, kFragmentSide) * kFragmentSide;
  const int64_t rows = clouds.batch * clouds.count;
  const HalfRows rounded{context.scratch<__half>(rows * width), context.scratch<float>(rows), clouds.count, width};
  launch(round_rows, static_cast<unsigned>(clouds.batch * parts), kThreads, 0, context, clouds, parts, frame, rounded);
  return rounded;
}

}  // namespace

HalfClouds round_to_half(const NeighborSearch<float>& search, const CudaContext& context) {
  const Frame frame{context.scratch<float>(search.batch * search.channels), context.scratch<uint32_t>(search.batch)};
  const int blocks_per_cloud = divide_up(search.channels, kWarpSize);
  launch(find_centres, static_cast<unsigned>(search.batch * blocks_per_cloud), kThreads, 0, context, points_of(search),
         blocks_per_cloud, frame);
  widen_extents(points_of(search), frame, context);
  if (!search.is_graph()) widen_extents(queries_of(search), frame, context);
  const HalfRows points = round_clouds(points_of(search), frame, context);
  return {search.is_graph() ? points : round_clouds(queries_of(search), frame, context), points};
}

}  // namespace toothops::gpu
