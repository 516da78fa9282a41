#include "batch_norm/batch_norm.h"
#include "common/launch.cuh"
#include "mats_loss/mats_terms.h"

namespace toothops {
namespace {

constexpr int kItemThreads = 64;

// A thread owns an item. Bound by the launch itself.
template <class Kernel>
__global__ void __launch_bounds__(kItemThreads) each_item(Kernel kernel) {
  if (grid_thread() < kernel.items()) kernel.item(grid_thread());
}

}  // namespace

template <class Kernel>
void EachItem<Kernel>::cuda(const CudaContext& context) const {
  launch(each_item<Kernel>, divide_up(kernel.items(), kItemThreads), kItemThreads, 0, context, kernel);
}

#define TOOTHOPS_INSTANTIATE_ITEMS(Kernel) \
  template struct EachItem<Kernel<float>>; \
  template struct EachItem<Kernel<double>>

TOOTHOPS_INSTANTIATE_ITEMS(FoldNorm);
TOOTHOPS_INSTANTIATE_ITEMS(FoldNormBackward);
TOOTHOPS_INSTANTIATE_ITEMS(TrackNorm);
TOOTHOPS_INSTANTIATE_ITEMS(MatsTerms);

}  // namespace toothops
