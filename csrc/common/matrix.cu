// Both kernels move little data, and cost about one launch each.
#include "common/matrix.cuh"
#include "common/row_teams.cuh"

namespace toothops {
namespace {

constexpr int kSummingWarps = 8;

template <class T>
struct StridedMatrix {
  const T* values;
  int64_t rows, columns, row_step, column_step;
};

template <class T>
__global__ void __launch_bounds__(kRowTeamThreads)
    copy_padded(StridedMatrix<T> in, int64_t rows, int64_t stride, T* out) {
  for (int64_t row = first_team_row(); row < rows; row += team_row_step()) {
    for (int64_t column = threadIdx.x; column < stride; column += blockDim.x) {
      const bool inside = row < in.rows && column < in.columns;
      out[row * stride + column] = inside ? in.values[row * in.row_step + column * in.column_step] : 0;
    }
  }
}

// A block owns 32 columns of one batch entry. Its warps take every eighth share, and meet in shared memory.
template <class T>
__global__ void __launch_bounds__(kSummingWarps* kWarpSize)
    add_shares(const T* shares, int64_t batch, int64_t count, int64_t columns, T* sums) {
  __shared__ T warp_sums[kSummingWarps][kWarpSize];
  const int64_t strips = divide_up(columns, kWarpSize);
  for (int64_t task = blockIdx.x; task < batch * strips; task += gridDim.x) {
    const int64_t entry = task / strips, column = task % strips * kWarpSize + lane_id();
    T sum = 0;
    if (column < columns) {
#pragma unroll 8
      for (int64_t i = warp_id(); i < count; i += kSummingWarps) sum += shares[(entry * count + i) * columns + column];
    }
    warp_sums[warp_id()][lane_id()] = sum;
    __syncthreads();
    if (warp_id() == 0 && column < columns) {
      for (int warp = 1; warp < kSummingWarps; ++warp) sum += warp_sums[warp][lane_id()];
      sums[entry * columns + column] = sum;
    }
    __syncthreads();
  }
}

}  // namespace

template <class T>
PaddedMatrix<T> pad_matrix(const T* matrix, int64_t rows, int64_t columns, Orientation orientation, int multiple,
                           const CudaContext& context) {
  const auto in = orientation == Orientation::same ? StridedMatrix<T>{matrix, rows, columns, columns, 1}
                                                   : StridedMatrix<T>{matrix, columns, rows, 1, columns};
  const int64_t height = divide_up(in.rows, multiple) * multiple, stride = divide_up(in.columns, multiple) * multiple;
  T* padded = context.scratch<T>(height * stride);
  launch_row_teams(copy_padded<T>, height, stride, context, in, height, stride, padded);
  return {padded, stride};
}

template <class T>
void sum_shares(const T* shares, int64_t batch, int64_t count, int64_t columns, T* sums, const CudaContext& context) {
  launch(add_shares<T>, strided_grid(batch * divide_up(columns, kWarpSize), 1), kSummingWarps * kWarpSize, 0, context,
         shares, batch, count, columns, sums);
}

template PaddedMatrix<float> pad_matrix(const float*, int64_t, int64_t, Orientation, int, const CudaContext&);
template PaddedMatrix<double> pad_matrix(const double*, int64_t, int64_t, Orientation, int, const CudaContext&);
template void sum_shares(const float*, int64_t, int64_t, int64_t, float*, const CudaContext&);
template void sum_shares(const double*, int64_t, int64_t, int64_t, double*, const CudaContext&);

}  // namespace toothops
