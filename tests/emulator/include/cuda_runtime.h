// Stands in for the toolkit's header, so that g++ compiles a .cu file and the CPU runs it. See docs/cuda-testing.md.
#pragma once

// The toolkit's own host-safe headers give dim3, float4 with its alignment, and the error and attribute names.
#include <driver_types.h>
#include <vector_functions.h>

#undef __global__
#undef __device__
#undef __host__
#undef __forceinline__
#undef __launch_bounds__
#undef __shared__
#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static  // blocks run one at a time

#include "emulator/atomics.h"
#include "emulator/collectives.h"
#include "emulator/intrinsics.h"
#include "emulator/scheduler.h"

// The few runtime calls that csrc/common/launch.cuh makes. Streams are ignored: everything has finished on return.
const char* cudaGetErrorString(cudaError_t status);
cudaError_t cudaGetLastError();
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel);
cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value);
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel, int block, size_t shared);
cudaError_t cudaMemsetAsync(void* values, int byte, size_t bytes, cudaStream_t stream);

namespace emulator {

// Whether a GPU would accept this launch; if not, cudaGetLastError says so.
bool accept_launch(const void* kernel, dim3 grid, dim3 block, size_t shared_bytes);

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared_bytes, const Arguments&... arguments) {
  static_assert((sizeof(Parameters) + ... + 0) <= 4096, "a kernel takes at most 4 KB of arguments");
  if (!accept_launch(reinterpret_cast<const void*>(kernel), grid, block, shared_bytes)) return;
  auto call = [&] { kernel(arguments...); };
  run_grid(grid, block, shared_bytes, [](void* closure) { (*static_cast<decltype(call)*>(closure))(); }, &call);
}

}  // namespace emulator
