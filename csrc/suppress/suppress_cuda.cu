// A block owns a cloud, and a thread every blockDim-th centre. Nothing is sorted: a step strikes out the ball of the
// centre last kept and finds the best of the rest, with one barrier. A step for each kept centre bounds it.
#include "common/block_least.cuh"
#include "common/clouds.cuh"
#include "suppress/suppress.h"

namespace toothops::gpu {
namespace {

// Until the end, `keep` also holds the centres that are still undecided: those that rank after the last one kept.
template <class T>
__global__ void __launch_bounds__(kMostReducingThreads, 1) keep_best(Suppression<T> task) {
  const T* centers = task.centers + blockIdx.x * task.count * task.channels;
  const T* scores = task.scores + blockIdx.x * task.count;
  bool* keep = task.keep + blockIdx.x * task.count;
  const auto sq_distance = [&](uint32_t a, uint32_t b) {
    return fold_differences(centers + a * task.channels, centers + b * task.channels, task.channels,
                            [](T sum, T difference) { return add_square(sum, difference); });
  };
  Ranked<T> kept = Ranked<T>::none();
  for (uint32_t step = 0; step == 0 || kept.exists(); ++step) {
    Ranked<T> best = Ranked<T>::none();
    for (uint32_t i = threadIdx.x; i < task.count; i += blockDim.x) {
      const Ranked<T> rank{i, ordered_bits(-scores[i])};
      if (step > 0 && !(keep[i] && kept < rank)) continue;
      // Only a finite centre is at distance zero from itself.
      const T distance = sq_distance(i, step == 0 ? i : kept.index);
      keep[i] = step == 0 ? distance == 0 && scores[i] == scores[i] : !(distance < task.sq_radius);
      if (keep[i] && rank < best) best = rank;
    }
    kept = block_least<T>(warp_least(best), lane_id() == 0, step);
  }
}

}  // namespace
}  // namespace toothops::gpu

namespace toothops {

template <class T>
void Suppression<T>::cuda(const CudaContext& context) const {
  if (count == 0) return;
  launch(gpu::keep_best<T>, static_cast<unsigned>(batch), gpu::reducing_threads(count, 1), 0, context, *this);
}

TOOTHOPS_INSTANTIATE_CUDA(Suppression);

}  // namespace toothops
