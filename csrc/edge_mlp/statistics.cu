#include "common/row_teams.cuh"
#include "edge_mlp/statistics.cuh"

namespace toothops {
namespace {

// A warp owns a channel and takes the pivots out in double. There are a few hundred bands, so latency bounds it.
template <class T>
__global__ void __launch_bounds__(kRowTeamThreads)
    add_bands(const PivotedSums<T>* band_sums, int bands, int64_t channels, int powers, double* totals) {
  for (int64_t channel = first_team_row(); channel < channels; channel += team_row_step()) {
    double sums[3] = {};
#pragma unroll 4
    for (int band = threadIdx.x; band < bands; band += kWarpSize) {
      const PivotedSums<T> part = band_sums[band * channels + channel];
      const double pivot = part.pivot_or(0), linear = part.linear + part.weight * pivot;
      sums[0] += part.weight;
      sums[1] += linear;
      sums[2] += part.square + (linear + part.linear) * pivot;
    }
#pragma unroll
    for (int power = 0; power < 3; ++power) {
      const double total = warp_sum(sums[power]);
      if (threadIdx.x == 0 && power < powers) totals[power * channels + channel] = total;
    }
  }
}

}  // namespace

template <class T>
void total_band_sums(const PivotedSums<T>* band_sums, int bands, int64_t channels, int powers, double* totals,
                     const CudaContext& context) {
  launch_row_teams(add_bands<T>, channels, kWarpSize, context, band_sums, bands, channels, powers, totals);
}

template void total_band_sums(const PivotedSums<float>*, int, int64_t, int, double*, const CudaContext&);
template void total_band_sums(const PivotedSums<double>*, int, int64_t, int, double*, const CudaContext&);

}  // namespace toothops
