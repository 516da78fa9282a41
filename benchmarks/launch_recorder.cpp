// Stands in for the CUDA 13 runtime, so that nvcc's objects choose their launches as on an RTX 3090. It records each
// launch and runs nothing. kernel_resources.py links it and calls the last two functions.
#include <cuda_occupancy.h>
#include <cuda_runtime_api.h>

#include <map>
#include <sstream>
#include <string>

namespace {

// Compute capability 8.6, with the 3090's 82 SMs.
cudaOccDeviceProp card() {
  cudaOccDeviceProp card;
  card.computeMajor = 8;
  card.computeMinor = 6;
  card.numSms = 82;
  card.warpSize = 32;
  card.maxThreadsPerBlock = 1024;
  card.maxThreadsPerMultiprocessor = 1536;
  card.regsPerBlock = card.regsPerMultiprocessor = 65536;
  card.sharedMemPerBlock = 48 * 1024;
  card.sharedMemPerBlockOptin = 99 * 1024;
  card.sharedMemPerMultiprocessor = 100 * 1024;
  card.reservedSharedMemPerBlock = 1024;
  return card;
}

struct State {
  std::map<const void*, std::string> names;
  std::map<std::string, cudaOccFuncAttributes> attributes;
  dim3 grid, block;
  size_t shared_bytes;
  std::ostringstream launches;
};

// Kernels register themselves before this file's globals would be constructed.
State& state() {
  static State state;
  return state;
}

cudaOccFuncAttributes& attributes_of(const void* kernel) { return state().attributes.at(state().names.at(kernel)); }

}  // namespace

extern "C" {

void** __cudaRegisterFatBinary(void*) { return nullptr; }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
void __cudaRegisterFunction(void**, const char* kernel, char*, const char* name, ...) { state().names[kernel] = name; }

const char* cudaGetErrorString(cudaError_t) { return "the recorded card refuses it"; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaMemsetAsync(void*, int, size_t, cudaStream_t) { return cudaSuccess; }

cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  if (attribute == cudaDevAttrMultiProcessorCount) {
    *value = card().numSms;
  } else if (attribute == cudaDevAttrMaxSharedMemoryPerBlockOptin) {
    *value = card().sharedMemPerBlockOptin;
  } else {
    return cudaErrorInvalidValue;
  }
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
  attributes->sharedSizeBytes = attributes_of(kernel).sharedSizeBytes;
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaErrorInvalidValue;
  attributes_of(kernel).maxDynamicSharedSizeBytes = value;
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel, int threads, size_t shared) {
  const cudaOccDeviceProp properties = card();
  const cudaOccDeviceState defaults;
  cudaOccResult result{};
  const cudaOccError status =
      cudaOccMaxActiveBlocksPerMultiprocessor(&result, &properties, &attributes_of(kernel), &defaults, threads, shared);
  *blocks = result.activeBlocksPerMultiprocessor;
  return status == CUDA_OCC_SUCCESS ? cudaSuccess : cudaErrorInvalidValue;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, void*) {
  state().grid = grid;
  state().block = block;
  state().shared_bytes = shared_bytes;
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, void*) {
  *grid = state().grid;
  *block = state().block;
  *shared_bytes = state().shared_bytes;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void** handle, const void* kernel) {
  *handle = kernel;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void**, size_t shared_bytes, cudaStream_t) {
  const int threads = block.x * block.y * block.z;
  int per_sm = 0;
  const cudaError_t status = cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_sm, kernel, threads, shared_bytes);
  state().launches << state().names.at(kernel) << ' ' << grid.x * grid.y * grid.z << ' ' << threads << ' '
                   << shared_bytes << ' ' << per_sm << ' '
                   << 100 * per_sm * threads / card().maxThreadsPerMultiprocessor << '\n';
  return status;
}

[[gnu::visibility("default")]] void describe_kernel(const char* name, int registers, int static_bytes) {
  cudaFuncAttributes attributes{};
  attributes.maxThreadsPerBlock = card().maxThreadsPerBlock;
  attributes.numRegs = registers;
  attributes.sharedSizeBytes = static_bytes;
  attributes.maxDynamicSharedSizeBytes = card().sharedMemPerBlock - static_bytes;
  state().attributes[name] = attributes;
}

// Since the last call, a line each: mangled name, blocks, threads, dynamic shared bytes, blocks an SM, occupancy in %.
[[gnu::visibility("default")]] const char* take_launches() {
  static std::string taken;
  taken = state().launches.str();
  state().launches.str("");
  return taken.c_str();
}
}
