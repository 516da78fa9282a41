// nvcuda::wmma for 16 x 16 x 16 tiles of half with float sums. The layout of a fragment is not a GPU's, on purpose:
// CUDA leaves it unspecified, and a kernel that relies on it should fail here.
#pragma once

#include <cuda_runtime.h>
// After cuda_runtime.h, which empties __device__ and __host__.
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

namespace emulator {

constexpr int kTileSide = 16;
constexpr int kLaneElements = 8;  // lane i holds elements 8 i to 8 i + 7 of the tile in row-major order

// sum = a b + addend, each argument being this lane's elements.
void multiply_tiles(float* sum, const float* a, const float* b, const float* addend);

// Calls visit(element of this lane, its place in memory).
template <class T, class Visit>
void visit_tile(T* tile, unsigned stride, bool row_major, Visit visit) {
  if (reinterpret_cast<uintptr_t>(tile) % 32 || stride * sizeof(T) % 16) {
    fail_launch("wmma needs a tile aligned to 32 bytes and a stride that is a multiple of 16 bytes");
  }
  const int first = lane() * kLaneElements;
  for (int i = 0; i < kLaneElements; ++i) {
    const size_t row = (first + i) / kTileSide, column = (first + i) % kTileSide;
    visit(i, tile[row_major ? row * stride + column : column * stride + row]);
  }
}

}  // namespace emulator

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };

template <class Use, int M, int N, int K, class T, class Layout = void>
struct fragment {
  static_assert(M == 16 && N == 16 && K == 16, "only 16 x 16 x 16 is emulated");
  static constexpr int num_elements = emulator::kLaneElements;
  float x[num_elements];
};

using Sums = fragment<accumulator, 16, 16, 16, float>;

inline void fill_fragment(Sums& sums, float value) {
  for (float& element : sums.x) element = value;
}

template <class Use, class Layout>
void load_matrix_sync(fragment<Use, 16, 16, 16, __half, Layout>& operand, const __half* tile, unsigned stride) {
  emulator::visit_tile(tile, stride, std::is_same_v<Layout, row_major>,
                       [&](int i, const __half& stored) { operand.x[i] = __half2float(stored); });
}

inline void load_matrix_sync(Sums& sums, const float* tile, unsigned stride, layout_t layout) {
  emulator::visit_tile(tile, stride, layout == mem_row_major, [&](int i, const float& stored) { sums.x[i] = stored; });
}

inline void store_matrix_sync(float* tile, const Sums& sums, unsigned stride, layout_t layout) {
  emulator::visit_tile(tile, stride, layout == mem_row_major, [&](int i, float& stored) { stored = sums.x[i]; });
}

template <class LayoutA, class LayoutB>
void mma_sync(Sums& sums, const fragment<matrix_a, 16, 16, 16, __half, LayoutA>& a,
              const fragment<matrix_b, 16, 16, 16, __half, LayoutB>& b, const Sums& addend) {
  emulator::multiply_tiles(sums.x, a.x, b.x, addend.x);
}

}  // namespace nvcuda::wmma
