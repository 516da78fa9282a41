// Products and transposes of cache-sized matrices. A product keeps 6 rows by 2 vectors of sums in registers, and is
// bound by the multiply-add rate.
#pragma once

#include "common/buffer.h"
#include "common/simd.h"
#include "common/threads.h"

namespace toothops {
inline namespace TOOTHOPS_ISA {

constexpr int kPanelRows = 6;

// The left factor, read one element at a time, so that any strides serve.
template <class T>
struct Strided {
  const T* data;
  int64_t row_stride, column_stride;

  Strided from_row(int64_t row) const { return {data + row * row_stride, row_stride, column_stride}; }
  Strided transposed() const { return {data, column_stride, row_stride}; }
};

// Zero-filled rows, each an odd number of cache lines, so that a column does not fall into a few cache sets.
template <class T>
class Matrix {
 public:
  Matrix(int64_t rows, int64_t columns)
      : stride((divide_up(columns, kLine) | 1) * kLine), values_(rows * stride, T()) {}

  Matrix(Strided<T> from, int64_t rows, int64_t columns) : Matrix(rows, columns) {
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t c = 0; c < columns; ++c) row(r)[c] = from.data[r * from.row_stride + c * from.column_stride];
    }
  }

  T* row(int64_t at) const { return values_.data() + at * stride; }
  Strided<T> view() const { return {row(0), stride, 1}; }

  const int64_t stride;

 private:
  static constexpr int kLine = 64 / sizeof(T);
  Buffer<T> values_;
};

template <int kRows, int kVectors, class T>
TOOTHOPS_INLINE void accumulate_panel(Vec<T> (&sums)[kRows][kVectors], Strided<T> left, const T* right,
                                      int64_t right_stride, int64_t depth) {
  const T* column = left.data;
  _Pragma("GCC unroll 2") for (int64_t d = 0; d < depth; ++d, column += left.column_stride, right += right_stride) {
    Vec<T> factors[kVectors];
    TOOTHOPS_UNROLL for (int v = 0; v < kVectors; ++v) factors[v] = load(right + v * kLanes<T>);
    TOOTHOPS_UNROLL for (int r = 0; r < kRows; ++r) {
      const Vec<T> factor = splat(column[r * left.row_stride]);
      TOOTHOPS_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = multiply_add(factor, factors[v], sums[r][v]);
    }
  }
}

enum class Into { replace, add };

template <int kRows, int kVectors, class T>
__attribute__((noinline)) void multiply_panel(const Strided<T>& left, const T* right, int64_t right_stride,
                                              int64_t depth, T* out, int64_t out_stride, Into into) {
  Vec<T> sums[kRows][kVectors];
  TOOTHOPS_UNROLL for (int r = 0; r < kRows; ++r) {
    TOOTHOPS_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = Vec<T>{};
  }
  accumulate_panel<kRows, kVectors, T>(sums, left, right, right_stride, depth);
  TOOTHOPS_UNROLL for (int r = 0; r < kRows; ++r) {
    TOOTHOPS_UNROLL for (int v = 0; v < kVectors; ++v) {
      T* to = out + r * out_stride + v * kLanes<T>;
      store(to, into == Into::add ? load(to) + sums[r][v] : sums[r][v]);
    }
  }
}

// out (rows, columns) = or += left (rows, depth) * right (depth, columns). Columns are rounded up to whole vectors.
template <class T>
void multiply(Strided<T> left, const T* right, int64_t right_stride, T* out, int64_t out_stride, int64_t rows,
              int64_t depth, int64_t columns, Into into = Into::replace) {
  const auto strip = [&](auto vectors, int64_t c) {
    int64_t r = 0;
    const auto panels = [&](auto height) {
      for (; r + height() <= rows; r += height()) {
        multiply_panel<height(), vectors()>(left.from_row(r), right + c, right_stride, depth, out + r * out_stride + c,
                                            out_stride, into);
      }
    };
    panels(std::integral_constant<int, kPanelRows>());
    panels(std::integral_constant<int, 4>());
    panels(std::integral_constant<int, 3>());
    panels(std::integral_constant<int, 2>());
    panels(std::integral_constant<int, 1>());
  };
  int64_t c = 0;
  for (; c + kLanes<T> < columns; c += 2 * kLanes<T>) strip(std::integral_constant<int, 2>(), c);
  if (c < columns) strip(std::integral_constant<int, 1>(), c);
}

template <class T>
void multiply(Strided<T> left, const Matrix<T>& right, const Matrix<T>& out, int64_t rows, int64_t depth,
              int64_t columns, Into into = Into::replace) {
  multiply(left, right.row(0), right.stride, out.row(0), out.stride, rows, depth, columns, into);
}

// One step of a transpose: rows r and r + kSize exchange their off-diagonal blocks of kSize lanes.
template <int kWidth, int kSize, bool kSecond>
struct BlockPattern {
  static constexpr int at(int lane) { return (lane & kSize ? kWidth + lane - kSize : lane) + (kSecond ? kSize : 0); }
};

template <class T, int kSize = 1>
TOOTHOPS_INLINE void transpose_square(Vec<T> (&rows)[kLanes<T>]) {
  if constexpr (kSize < kLanes<T>) {
    TOOTHOPS_UNROLL for (int r = 0; r < kLanes<T>; ++r) {
      if (r & kSize) continue;
      const Vec<T> first = rows[r], second = rows[r + kSize];
      rows[r] = shuffle<BlockPattern<kLanes<T>, kSize, false>>(first, second);
      rows[r + kSize] = shuffle<BlockPattern<kLanes<T>, kSize, true>>(first, second);
    }
    transpose_square<T, 2 * kSize>(rows);
  }
}

// to (columns, rows) = from (rows, columns) transposed. It touches nothing outside either.
template <class T>
void transpose(const T* from, int64_t from_stride, int64_t rows, int64_t columns, T* to, int64_t to_stride) {
  constexpr int kWidth = kLanes<T>;
  // A few rows or columns are moved one by one sooner than as a square.
  const auto in_squares = [](int64_t count) { return count % kWidth <= kWidth / 8 ? count - count % kWidth : count; };
  for (const int64_t whole = rows < kWidth ? 0 : in_squares(rows); rows > whole;) {
    --rows;
    for (int64_t c = 0; c < columns; ++c) to[c * to_stride + rows] = from[rows * from_stride + c];
  }
  for (const int64_t whole = in_squares(columns); columns > whole;) {
    --columns;
    for (int64_t r = 0; r < rows; ++r) to[columns * to_stride + r] = from[r * from_stride + columns];
  }
  for (int64_t top = 0; top < rows; top += kWidth) {
    for (int64_t left = 0; left < columns; left += kWidth) {
      // The last squares overlap those before them.
      const int64_t r = std::min(top, rows - kWidth), c = std::max<int64_t>(std::min(left, columns - kWidth), 0);
      Vec<T> square[kWidth];
      TOOTHOPS_UNROLL for (int i = 0; i < kWidth; ++i) square[i] = load(from + (r + i) * from_stride + c, columns);
      transpose_square<T>(square);
      TOOTHOPS_UNROLL for (int i = 0; i < kWidth; ++i) if (i < columns) store(to + (c + i) * to_stride + r, square[i]);
    }
  }
}

}  // namespace TOOTHOPS_ISA
}  // namespace toothops
