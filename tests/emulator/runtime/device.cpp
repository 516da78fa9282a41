// The emulated card: the launch limits of sm_86, but few SMs, so that small inputs already make blocks loop.
#include <cuda_runtime.h>

#include <cstring>
#include <map>
#include <utility>

namespace {

constexpr int kSmCount = 3;
constexpr int kSharedBytes = 99 * 1024;
constexpr size_t kSharedBytesUnasked = 48 * 1024;

thread_local cudaError_t last_error = cudaSuccess;
thread_local std::map<const void*, size_t> shared_allowance;

}  // namespace

const char* cudaGetErrorString(cudaError_t status) { return status == cudaSuccess ? "no error" : "invalid argument"; }

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  if (attribute != cudaDevAttrMultiProcessorCount && attribute != cudaDevAttrMaxSharedMemoryPerBlockOptin) {
    return cudaErrorInvalidValue;
  }
  *value = attribute == cudaDevAttrMultiProcessorCount ? kSmCount : kSharedBytes;
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  *attributes = {};
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize || value > kSharedBytes) return cudaErrorInvalidValue;
  shared_allowance[kernel] = value;
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void*, int, size_t) {
  *blocks = 1;
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* values, int byte, size_t bytes, cudaStream_t) {
  std::memset(values, byte, bytes);
  return cudaSuccess;
}

bool emulator::accept_launch(const void* kernel, dim3 grid, dim3 block, size_t shared_bytes) {
  const auto asked = shared_allowance.find(kernel);
  const uint64_t threads = uint64_t{block.x} * block.y * block.z;
  const bool accepted = threads >= 1 && threads <= 1024 && block.z <= 64 && grid.x <= INT32_MAX && grid.y <= 65535 &&
                        grid.z <= 65535 &&
                        shared_bytes <= (asked == shared_allowance.end() ? kSharedBytesUnasked : asked->second);
  if (!accepted) last_error = cudaErrorInvalidValue;
  return accepted;
}
