// The contract between an op's torch glue and its kernels, which see no torch header.
//
// A kernel is a struct of contiguous buffers and sizes with two entry points: cpu<Isa>() and cuda(context).
// Outputs arrive uninitialised. Any size may be zero. Points per cloud and k are below 2^31; offsets are not.
#pragma once

#include <cstddef>
#include <cstdint>

namespace toothops {

enum class Isa { baseline, avx2, avx512 };

struct CudaContext {
  void* stream;
  bool deterministic;  // torch's switch: results must not depend on the order of atomics
  void* (*allocate)(void* owner, size_t bytes);
  void* owner;

  // Uninitialised device memory from torch's allocator, aligned for any vector load, valid until the op returns.
  template <class T>
  T* scratch(int64_t count) const {
    return static_cast<T*>(allocate(owner, sizeof(T) * static_cast<size_t>(count)));
  }
};

// The value that `toothops.tuning.override` gives `name`, or else `fallback`. Tests force variants through it.
int setting(const char* name, int fallback);

constexpr int64_t kPadding = -1;

}  // namespace toothops

#define TOOTHOPS_ENTRY_POINTS \
  template <Isa>              \
  void cpu() const;           \
  void cuda(const CudaContext& context) const

#define TOOTHOPS_INSTANTIATE_CUDA(Kernel)                      \
  template void Kernel<float>::cuda(const CudaContext&) const; \
  template void Kernel<double>::cuda(const CudaContext&) const
