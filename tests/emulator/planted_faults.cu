// Small kernels that are right, or carry one planted fault: `planted_faults KERNEL right|faulty`.
// Each prints "correct" or "wrong" after checking its result, unless the emulator stops it first.
#include <mma.h>

#include <cstdio>
#include <numeric>
#include <vector>

#include "common/launch.cuh"
#include "common/warp.cuh"

namespace toothops {

int setting(const char*, int fallback) { return fallback; }

namespace {

constexpr int kThreads = 64;
constexpr int kTotal = kThreads * (kThreads - 1) / 2;

// Every kernel is given 0, 1, 2, ... and must leave their sum in *total.
using Kernel = void (*)(const int* values, int* total, bool faulty);

__global__ void global_overrun(const int* values, int* total, bool faulty) {
  atomicAdd(total, values[threadIdx.x + faulty]);
}

__global__ void shared_overrun(const int* values, int* total, bool faulty) {
  int* slot = dynamic_smem<int>() + threadIdx.x + faulty;
  *slot = values[threadIdx.x];
  atomicAdd(total, *slot);
}

__global__ void misaligned_vector(const int* values, int* total, bool faulty) {
  if (threadIdx.x + faulty >= kThreads / 4) return;
  const int4 four = reinterpret_cast<const int4*>(values + faulty)[threadIdx.x];
  atomicAdd(total, four.x + four.y + four.z + four.w);
}

__global__ void unwritten_shared(const int* values, int* total, bool faulty) {
  int* slot = dynamic_smem<int>() + threadIdx.x;
  if (!faulty) *slot = 0;
  *slot += values[threadIdx.x];
  atomicAdd(total, *slot);
}

__global__ void missing_barrier(const int* values, int* total, bool faulty) {
  int* staged = dynamic_smem<int>();
  staged[threadIdx.x] = values[threadIdx.x];
  if (!faulty) __syncthreads();
  atomicAdd(total, staged[threadIdx.x ^ kWarpSize]);
}

__global__ void missing_warp_barrier(const int* values, int* total, bool faulty) {
  int* staged = dynamic_smem<int>();
  staged[threadIdx.x] = values[threadIdx.x];
  if (!faulty) __syncwarp();
  atomicAdd(total, staged[threadIdx.x ^ 1]);
}

__global__ void missing_atomic(const int* values, int* total, bool faulty) {
  if (faulty) {
    *total += values[threadIdx.x];
  } else {
    atomicAdd(total, values[threadIdx.x]);
  }
}

__global__ void divergent_shuffle(const int* values, int* total, bool faulty) {
  int sum = 0;
  if (!faulty || lane_id() < 16) sum = warp_inclusive_sum(values[threadIdx.x]);
  __syncthreads();
  if (lane_id() == kWarpSize - 1) atomicAdd(total, sum);
}

__global__ void failed_assertion(const int* values, int* total, bool faulty) {
  device_assert(values[threadIdx.x] + faulty < kThreads, "value out of range");
  const int sum = warp_sum(values[threadIdx.x]);
  if (lane_id() == 0) atomicAdd(total, sum);
}

// The values fill four rows of a tile, and a product with a tile of ones sums each row.
__global__ void misaligned_tile(const int* values, int* total, bool faulty) {
  namespace wmma = nvcuda::wmma;
  __shared__ __align__(32) __half rows[16 * 17], ones[16 * 16];
  __shared__ __align__(32) float sums[16 * 16];
  for (int i = threadIdx.x; i < 16 * 16; i += kThreads) {
    rows[i] = __float2half(i < kThreads ? values[i] : 0);
    ones[i] = __float2half(1);
  }
  __syncthreads();
  if (warp_id() > 0) return;
  wmma::fragment<wmma::matrix_a, 16, 16, 16, __half, wmma::row_major> a;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, __half, wmma::col_major> b;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> product;
  wmma::load_matrix_sync(a, rows + 8 * faulty, 16);
  wmma::load_matrix_sync(b, ones, 16);
  wmma::fill_fragment(product, 0);
  wmma::mma_sync(product, a, b, product);
  wmma::store_matrix_sync(sums, product, 16, wmma::mem_row_major);
  __syncwarp();
  if (lane_id() < 4) atomicAdd(total, static_cast<int>(sums[16 * lane_id() + 5]));
}

bool sums_correctly(Kernel kernel, bool faulty) {
  std::vector<int> values(kThreads);
  std::iota(values.begin(), values.end(), 0);
  int total = 0;
  launch(kernel, 1, kThreads, kThreads * sizeof(int), CudaContext{}, values.data(), &total, faulty);
  return total == kTotal;
}

const std::map<std::string, Kernel> kKernels = {
    {"global_overrun", global_overrun},       {"shared_overrun", shared_overrun},
    {"misaligned_vector", misaligned_vector}, {"unwritten_shared", unwritten_shared},
    {"missing_barrier", missing_barrier},     {"missing_warp_barrier", missing_warp_barrier},
    {"missing_atomic", missing_atomic},       {"divergent_shuffle", divergent_shuffle},
    {"failed_assertion", failed_assertion},   {"misaligned_tile", misaligned_tile}};

}  // namespace
}  // namespace toothops

int main(int, char** arguments) {
  const toothops::Kernel kernel = toothops::kKernels.at(arguments[1]);
  try {
    std::puts(toothops::sums_correctly(kernel, std::string(arguments[2]) == "faulty") ? "correct" : "wrong");
  } catch (const std::exception& error) {
    std::puts(error.what());
    if (toothops::sums_correctly(kernel, false)) std::puts("recovered");
  }
}
