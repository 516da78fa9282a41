// Sixteen bytes of a row: what a thread moves in one instruction.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <type_traits>

namespace toothops {

template <class T>
constexpr int kPackSize = 16 / sizeof(T);

template <class T, int Size = kPackSize<T>>
struct alignas(Size * sizeof(T)) Pack {
  T values[Size];

  __device__ __forceinline__ T& operator[](int i) { return values[i]; }
  __device__ __forceinline__ const T& operator[](int i) const { return values[i]; }
};

// Whether every row of a matrix is a whole number of aligned packs. A view into a tensor may start anywhere.
template <int Size, class T>
__device__ __forceinline__ bool packs_evenly(const T* matrix, int width) {
  return width % Size == 0 && reinterpret_cast<uintptr_t>(matrix) % (Size * sizeof(T)) == 0;
}

// Unsigned, so that a 32-bit row takes one widening multiplication.
template <class Row>
__device__ __forceinline__ uint64_t row_offset(Row row, unsigned width) {
  return uint64_t{static_cast<std::make_unsigned_t<Row>>(row)} * width;
}

// packs[i] = matrix[rows[i], column...], with zeros past the width and for a negative row. `column` is a multiple of
// the pack size. All the loads are issued before any is needed.
template <class T, int Size, class Row, int Count>
__device__ __forceinline__ void load_packs(Pack<T, Size> (&packs)[Count], const T* matrix, int width,
                                           const Row (&rows)[Count], int column) {
  const T* start = matrix + column;
  if (packs_evenly<Size>(matrix, width)) {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      packs[i] = {};
      if (rows[i] >= 0 && column < width) {
        packs[i] = *reinterpret_cast<const Pack<T, Size>*>(start + row_offset(rows[i], width));
      }
    }
    return;
  }
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    const T* row = start + row_offset(rows[i], width);
#pragma unroll
    for (int j = 0; j < Size; ++j) packs[i][j] = rows[i] >= 0 && column + j < width ? row[j] : 0;
  }
}

template <class T>
__device__ __forceinline__ Pack<T> load_pack(const T* matrix, int width, int64_t row, int column) {
  Pack<T> pack[1];
  load_packs(pack, matrix, width, {row}, column);
  return pack[0];
}

// Drops what lies past the width.
template <class T, int Size, class Row>
__device__ __forceinline__ void store_pack(const Pack<T, Size>& pack, T* matrix, int width, Row row, int column) {
  if (column >= width) return;
  T* place = matrix + column + row_offset(row, width);
  if (packs_evenly<Size>(matrix, width)) {
    *reinterpret_cast<Pack<T, Size>*>(place) = pack;
    return;
  }
#pragma unroll
  for (int j = 0; j < Size; ++j) {
    if (column + j < width) place[j] = pack[j];
  }
}

}  // namespace toothops
