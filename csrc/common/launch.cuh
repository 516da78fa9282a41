// Launching kernels and asking about the device. The only file in which kernels differ from their emulated build.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>

#include "common/kernel.h"

namespace toothops {

// Stops the kernel when a value read from a tensor is out of range; NDEBUG does not remove it. Only the failing thread
// is sure to stop at once, so every thread checks the values that it addresses memory with.
__device__ __forceinline__ void device_assert(bool holds, const char* message) {
  if (holds) return;
#if defined(__CUDA_ARCH__)
  __assert_fail(message, "toothops", 0, "kernel");
  __trap();
#elif !defined(__CUDACC__)
  emulator::fail_assertion(message);
#endif
}

inline void check_cuda(cudaError_t status, const char* action) {
  if (status != cudaSuccess) {
    cudaGetLastError();  // else the next launch would report this error as its own
    throw std::runtime_error(std::string("toothops: CUDA failed to ") + action + ": " + cudaGetErrorString(status));
  }
}

inline cudaStream_t stream_of(const CudaContext& context) { return static_cast<cudaStream_t>(context.stream); }

struct DeviceProperties {
  int sm_count;
  int shared_bytes;  // the most that one block may use, static and dynamic together
};

// Of the current device. Shared memory is capped at the 99 KB of sm_86, so that tuning on a larger card carries over.
inline DeviceProperties device_properties() {
  thread_local std::map<int, DeviceProperties> known;
  int device = 0;
  check_cuda(cudaGetDevice(&device), "name the current device");
  if (!known.count(device)) {
    DeviceProperties found{};
    check_cuda(cudaDeviceGetAttribute(&found.sm_count, cudaDevAttrMultiProcessorCount, device), "count SMs");
    check_cuda(cudaDeviceGetAttribute(&found.shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
               "report its shared memory");
    known[device] = found;
  }
  DeviceProperties properties = known[device];
  properties.shared_bytes = std::min(properties.shared_bytes, 1024 * setting("shared_kb", 99));
  return properties;
}

__host__ __device__ constexpr int64_t divide_up(int64_t count, int64_t step) { return (count + step - 1) / step; }

// A grid for `count` items in a grid-stride loop: enough blocks to fill the card several times over, and no more.
inline unsigned strided_grid(int64_t count, int per_block) {
  return static_cast<unsigned>(std::min<int64_t>(divide_up(count, per_block), 32 * device_properties().sm_count));
}

__device__ __forceinline__ int64_t grid_thread() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ __forceinline__ int64_t grid_threads() { return int64_t{gridDim.x} * blockDim.x; }

// Sets every byte of `count` values, in stream order.
template <class T>
void fill_bytes(T* values, int byte, int64_t count, const CudaContext& context) {
  if (count > 0) check_cuda(cudaMemsetAsync(values, byte, count * sizeof(T), stream_of(context)), "fill memory");
}

// The block's dynamic shared memory, aligned for wmma tiles.
template <class T>
__device__ __forceinline__ T* dynamic_smem() {
#ifdef __CUDACC__
  extern __shared__ __align__(128) unsigned char shared_memory[];
  return reinterpret_cast<T*>(shared_memory);
#else
  return static_cast<T*>(emulator::shared_memory());
#endif
}

// A kernel must ask before it uses more than 48 KB. It asks for the device's limit, not for what this launch needs, so
// that launches from two host threads cannot lower each other's allowance.
inline void allow_shared_memory(const void* kernel, size_t dynamic_bytes) {
  constexpr size_t kAlwaysAllowed = 24 * 1024;  // leaves as much again for static shared memory
  if (dynamic_bytes <= kAlwaysAllowed) return;
  cudaFuncAttributes attributes{};
  check_cuda(cudaFuncGetAttributes(&attributes, kernel), "describe a kernel");
  const int allowance = device_properties().shared_bytes - static_cast<int>(attributes.sharedSizeBytes);
  check_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, allowance),
             "grant shared memory");
}

// How many blocks the card runs at once: the grid of a kernel whose blocks stay and loop over the work.
template <class... Parameters>
int resident_blocks(void (*kernel)(Parameters...), int block, size_t shared_bytes) {
  const void* function = reinterpret_cast<const void*>(kernel);
  allow_shared_memory(function, shared_bytes);
  int per_sm = 0;
  check_cuda(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_sm, function, block, shared_bytes), "find occupancy");
  return std::max(per_sm, 1) * device_properties().sm_count;
}

// kernel<<<grid, block, shared_bytes, stream>>>(arguments...), checked. An empty grid does nothing.
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared_bytes, const CudaContext& context,
            const Arguments&... arguments) {
  if (grid.x == 0 || grid.y == 0 || grid.z == 0) return;
  allow_shared_memory(reinterpret_cast<const void*>(kernel), shared_bytes);
#ifdef __CUDACC__
  kernel<<<grid, block, shared_bytes, stream_of(context)>>>(arguments...);
#else
  emulator::launch(kernel, grid, block, shared_bytes, arguments...);
#endif
  check_cuda(cudaGetLastError(), "launch a kernel");
}

}  // namespace toothops
