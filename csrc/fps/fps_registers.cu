// Small 3-D clouds. A block owns a cloud, and a thread keeps 8 points and their states in registers. Samples follow
// one another, so latency bounds it: for each, one load from L1, two warp reductions and one barrier.
#include "fps/sampling.cuh"

namespace toothops::gpu {
namespace {

template <class T>
__global__ void __launch_bounds__(kMostReducingThreads, 1) sample_small_cloud(FarthestPoints<T> fps) {
  const Clouds<T> clouds = points_of(fps);
  const int64_t cloud = blockIdx.x;
  const uint32_t length = clouds.length(cloud);
  const T* rows = clouds.row(cloud, 0);
  const auto index_of = [](int slot) { return slot * blockDim.x + threadIdx.x; };
  Point<T> points[kPointsInRegisters] = {};
  T states[kPointsInRegisters];
#pragma unroll
  for (int slot = 0; slot < kPointsInRegisters; ++slot) {
    const bool present = index_of(slot) < length;
    if (present) points[slot] = Point<T>::at(rows + 3 * index_of(slot));
    states[slot] = present && points[slot].finite() ? INFINITY : kSpent;
  }

  uint32_t sample = first_sample(fps, cloud, length);
  for (uint32_t step = 0; step < fps.count && sample != kNoIndex; ++step) {
    if (threadIdx.x == 0) fps.index[cloud * fps.count + step] = sample;
    const Point<T> at = Point<T>::at(rows + 3 * sample);
    T most = kSpent;
    uint32_t farthest = kNoIndex;
#pragma unroll
    for (int slot = 0; slot < kPointsInRegisters; ++slot) {
      states[slot] = lowered(states[slot], index_of(slot), sample, sq_distance(at, points[slot]));
      if (states[slot] > most) most = states[slot], farthest = index_of(slot);
    }
    sample = block_least<T>(warp_least(rank_by_state(farthest, most)), lane_id() == 0, step).index;
  }
}

}  // namespace

template <class T>
void sample_in_registers(const FarthestPoints<T>& fps, const CudaContext& context) {
  const unsigned threads = divide_up(fps.point_count, kPointsInRegisters * kWarpSize) * kWarpSize;
  launch(sample_small_cloud<T>, static_cast<unsigned>(fps.batch), threads, 0, context, fps);
}

template void sample_in_registers(const FarthestPoints<float>&, const CudaContext&);
template void sample_in_registers(const FarthestPoints<double>&, const CudaContext&);

}  // namespace toothops::gpu
