// Kernels over a few hundred independent items, which stand in for dozens of tiny torch calls. Such a kernel is a
// struct with items() and item(i), written once for both devices.
#pragma once

#include "common/kernel.h"

#ifdef __CUDACC__
#define TOOTHOPS_ANY_DEVICE __host__ __device__
#else
#define TOOTHOPS_ANY_DEVICE
#endif

namespace toothops {

template <class Kernel>
struct EachItem {
  Kernel kernel;

  template <Isa>
  void cpu() const {
    for (int64_t i = 0; i < kernel.items(); ++i) kernel.item(i);
  }
  void cuda(const CudaContext& context) const;
};

}  // namespace toothops
