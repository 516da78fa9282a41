// Chooses the algorithm from the sizes alone. The thresholds come from instruction counts, not from a GPU.
#include "fps/sampling.cuh"

namespace toothops {
namespace {

// The values of the setting "fps".
enum class Algorithm { automatic, registers, buckets, streaming };

template <class T>
Algorithm choose(const FarthestPoints<T>& fps) {
  constexpr int kFewSamples = 16;  // so few take less time than sorting the points does
  const auto forced = static_cast<Algorithm>(setting("fps", 0));
  if (fps.channels != 3 || fps.point_count == 0 || forced == Algorithm::streaming) return Algorithm::streaming;
  if (forced == Algorithm::buckets) return forced;
  if (fps.point_count <= gpu::kMostReducingThreads * gpu::kPointsInRegisters) return Algorithm::registers;
  return fps.count <= kFewSamples ? Algorithm::streaming : Algorithm::buckets;
}

}  // namespace

template <class T>
void FarthestPoints<T>::cuda(const CudaContext& context) const {
  if (batch == 0) return;
  fill_bytes(index, 0xff, batch * count, context);
  switch (choose(*this)) {
    case Algorithm::registers:
      return gpu::sample_in_registers(*this, context);
    case Algorithm::buckets:
      return gpu::sample_by_buckets(*this, context);
    default:
      return gpu::sample_by_streaming(*this, context);
  }
}

TOOTHOPS_INSTANTIATE_CUDA(FarthestPoints);

}  // namespace toothops
