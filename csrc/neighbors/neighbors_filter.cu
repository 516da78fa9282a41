// Exact feature-space search that spends its time on the tensor cores, and stores nothing of size N x N.
//   1. A sweep over a sample of the points keeps, for each query, the best score in each of at least 3 k groups.
//   2. The k-th best of those, widened by the error bound below, is a score that every true neighbour reaches.
//   3. A sweep over all points collects those that reach it: a few times k.
//   4. Direct float differences rank them. A row that collected more than it has room for goes to search_by_tiles.
// The two sweeps bound it; see score_sweep.cuh. In steps 2 and 4 a warp owns a query.
#include "neighbors/algorithms.cuh"
#include "neighbors/best_lists.cuh"
#include "neighbors/query.cuh"
#include "neighbors/score_sweep.cuh"

namespace toothops::gpu {
namespace {

// The error bound. In the scaled frame, let d be a pair's true distance, r that of its rounded rows, n the norm of the
// rounded query, and e = n^2 - 2 score the estimate of r^2. The rounded point has a norm of at most n + r.
//
// (a) Rounding moves a row of norm x by at most u x + a, with u = kRelativeRounding, a = kAbsoluteRounding sqrt(width).
//     So |d - r| <= u r + m, where m = 2 (u n + a).
// (b) Products of halves are exact in float. Suppose only that each addition errs by at most 2^-22 of the sum of all
//     magnitudes, twice what truncating to float does. With g = (width + 16) 2^-22 the norms and the score then give
//     |e - r^2| <= g (2 n + r)^2 <= 5 g (n^2 + r^2). The code uses 6 g, which also covers its own few roundings.
// (c) Step 4 orders by float sums. If these put one point before another, its d is at most (1 + g) d' + a.
//
// Given k points with e <= `estimate`, (b) bounds their r, (a) their d, and (c) the d of every neighbour that step 4
// would choose from the whole cloud. Then (a) and (b) lead back to a bound on a neighbour's e.
__device__ float widen(float estimate, float sq_norm, int width) {
  const float u = kRelativeRounding, a = kAbsoluteRounding * sqrtf(width), g = (width + 16) * 0x1p-22f;
  const float m = 2 * (u * sqrtf(sq_norm) + a);
  const float sample_r = sqrtf((estimate + 6 * g * sq_norm) / (1 - 6 * g));
  const float neighbor_d = (1 + g) * ((1 + u) * sample_r + m) + a;
  const float neighbor_r = (neighbor_d + m) / (1 - u);
  return (1 + 6 * g) * neighbor_r * neighbor_r + 6 * g * sq_norm;
}

// A group is one column of all the tiles of one part. `best` is (batch, query_blocks, 128, parts, 64).
__global__ void __launch_bounds__(kSweepThreads, 2) find_group_bests(Sweep sweep, float* best) {
  Scores highest[kTileFragments];
#pragma unroll
  for (int i = 0; i < kTileFragments; ++i) wmma::fill_fragment(highest[i], -kAbsentNorm);
  sweep.run([&](uint32_t, const Scores(&scores)[kTileFragments]) {
#pragma unroll
    for (int i = 0; i < kTileFragments; ++i) {
#pragma unroll
      for (int j = 0; j < Scores::num_elements; ++j) highest[i].x[j] = max(highest[i].x[j], scores[i].x[j]);
    }
  });
  const int groups = sweep.parts * kTilePoints;
  const int64_t row = int64_t{blockIdx.x / sweep.parts} * kSweepQueries + warp_id() * kFragmentSide;
  best += row * groups + sweep.part() * kTilePoints;
#pragma unroll
  for (int i = 0; i < kTileFragments; ++i) {
    wmma::store_matrix_sync(best + i * kFragmentSide, highest[i], groups, wmma::mem_row_major);
  }
}

struct Candidates {
  float* cutoffs;     // (batch, query_count): the least score that is collected
  uint32_t* counts;   // (batch, query_count): above `capacity` if some were lost
  uint32_t* indices;  // (batch, query_count, capacity), in any order
  uint32_t capacity;
};

struct FindCutoff {
  Sweep sample;
  const float* best;
  Candidates candidates;

  template <class List>
  __device__ void operator()(int64_t row, List& list) const {
    const HalfRows& queries = sample.clouds.queries;
    const float sq_norm = queries.sq_norms[row];
    float cutoff = INFINITY;
    if (sq_norm < kUnreachable) {
      const uint32_t groups = sample.parts * kTilePoints;
      const int64_t padded_row = row / queries.count * sample.query_blocks * kSweepQueries + row % queries.count;
      for (uint32_t group = lane_id(); group < groups; group += kWarpSize) {
        const float estimate = sq_norm - 2 * best[padded_row * groups + group];
        const Ranked<float> ranked{group, estimate > 0 ? to_bits(estimate) : 0};
        list.offer(estimate < kUnreachable ? ranked : Ranked<float>::none());
      }
      cutoff = -kUnreachable;
      if (list.limit.exists()) cutoff = (sq_norm - widen(from_bits(list.limit.key), sq_norm, queries.width)) / 2;
    }
    if (lane_id() == 0) candidates.cutoffs[row] = cutoff, candidates.counts[row] = 0;
  }
};

// CUDA does not say which of a tile's scores a lane holds, so this loads a tile of places and looks.
// Byte j of the result is 16 row + column for element j.
__device__ uint64_t places_in_fragment() {
  constexpr int kPlaces = kFragmentSide * kFragmentSide;
  static_assert(Scores::num_elements == sizeof(uint64_t) && kPlaces == kSweepThreads);
  float* tile = dynamic_smem<float>();
  tile[threadIdx.x] = threadIdx.x;
  __syncthreads();
  Scores fragment;
  wmma::load_matrix_sync(fragment, tile, kFragmentSide, wmma::mem_row_major);
  uint64_t places = 0;
#pragma unroll
  for (int j = 0; j < Scores::num_elements; ++j) places |= uint64_t{static_cast<uint32_t>(fragment.x[j])} << 8 * j;
  return places;
}

__global__ void __launch_bounds__(kSweepThreads, 2) collect_candidates(Sweep sweep, Candidates candidates) {
  constexpr int kElements = Scores::num_elements;
  const uint64_t places = places_in_fragment();
  const auto place_of = [&](int element) { return static_cast<uint32_t>(places >> 8 * element) & 0xff; };
  const uint32_t first_query = sweep.first_query() + warp_id() * kFragmentSide;
  const int64_t query_count = sweep.clouds.queries.count, first_row = sweep.cloud() * query_count + first_query;
  float cutoffs[kElements];
#pragma unroll
  for (int j = 0; j < kElements; ++j) {
    const uint32_t query = place_of(j) / kFragmentSide;
    cutoffs[j] = first_query + query < query_count ? candidates.cutoffs[first_row + query] : INFINITY;
  }

  uint32_t open = ~0u;  // a bit for each of the lane's scores, cleared once its row is known to have overflowed
  sweep.run([&](uint32_t first_point, const Scores(&scores)[kTileFragments]) {
    uint32_t hits = 0;
#pragma unroll
    for (int bit = 0; bit < kTileFragments * kElements; ++bit) {
      if (scores[bit / kElements].x[bit % kElements] >= cutoffs[bit % kElements]) hits |= 1u << bit;
    }
    for (hits &= open; hits; hits &= hits - 1) {
      const int bit = __ffs(hits) - 1;
      const uint32_t place = place_of(bit % kElements);
      const int64_t row = first_row + place / kFragmentSide;
      const uint32_t slot = atomicAdd(&candidates.counts[row], 1u);
      if (slot < candidates.capacity) {
        candidates.indices[row * candidates.capacity + slot] =
            first_point + bit / kElements * kFragmentSide + place % kFragmentSide;
      } else {
        open &= ~(0x01010101u << bit % kElements);
      }
    }
  });
}

struct RankCandidates {
  NeighborSearch<float> search;
  Candidates candidates;

  template <class List>
  __device__ void operator()(int64_t row, List& list) const {
    const uint32_t count = candidates.counts[row];
    if (count > candidates.capacity) return;
    const Query<float> query(search, row);
    for (uint32_t first = 0; first < count; first += kWarpSize) {
      const uint32_t slot = first + lane_id();
      list.offer(query.rank(slot < count ? candidates.indices[row * candidates.capacity + slot] : kNoIndex));
    }
    query.write_row(list);
  }
};

// Splits the points among enough blocks to fill the card for a few waves, with at least 4 tiles for each.
int parts_to_fill(int64_t query_blocks, int64_t columns) {
  const int64_t wanted = divide_up(6 * device_properties().sm_count, query_blocks);
  const int parts = std::min(wanted, divide_up(columns, 4 * kTilePoints));
  return std::clamp(setting("filter_parts", parts), 1, 128);
}

}  // namespace

void search_by_filter(const NeighborSearch<float>& search, const CudaContext& context) {
  const int64_t rows = row_count(search);
  const int wanted = most_neighbors(search) + search.exclude_self;  // the sweeps do not tell a point from its query
  const int query_blocks = divide_up(search.query_count, kSweepQueries);
  const int64_t all_query_blocks = search.batch * query_blocks;

  // Thinning halves the first sweep and doubles the candidates. These sizes are reasoned, not measured on hardware.
  const int thinning_bits = std::clamp(setting("filter_thinning", search.point_count >= 200 * wanted), 0, 4);
  const uint32_t capacity = std::max(setting("filter_capacity", (4 * wanted << thinning_bits) + 64), 1);
  const int sample_parts = std::max<int>(parts_to_fill(all_query_blocks, search.point_count >> thinning_bits),
                                         divide_up(3 * wanted, kTilePoints));

  const HalfClouds clouds = round_to_half(search, context);
  const Sweep sample{clouds, query_blocks, sample_parts, thinning_bits};
  const Sweep whole{clouds, query_blocks, parts_to_fill(all_query_blocks, search.point_count), 0};
  const auto blocks = [&](const Sweep& sweep) -> unsigned { return all_query_blocks * sweep.parts; };
  float* best = context.scratch<float>(all_query_blocks * kSweepQueries * sample.parts * kTilePoints);
  const Candidates candidates{context.scratch<float>(rows), context.scratch<uint32_t>(rows),
                              context.scratch<uint32_t>(rows * capacity), capacity};

  launch(find_group_bests, blocks(sample), kSweepThreads, sizeof(SweepStage), context, sample, best);
  launch_warp_per_row<float>(FindCutoff{sample, best, candidates}, rows, wanted, context);
  launch(collect_candidates, blocks(whole), kSweepThreads, sizeof(SweepStage), context, whole, candidates);
  launch_warp_per_row<float>(RankCandidates{search, candidates}, rows, most_neighbors(search), context);
  search_by_tiles(search, context, {candidates.counts, capacity});
}

}  // namespace toothops::gpu
