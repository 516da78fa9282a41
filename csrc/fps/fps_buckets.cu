// Large 3-D clouds. A block owns a cloud, cut into buckets of consecutive BoxTree tiles. A thread keeps one bucket's
// box and farthest point in registers, and a sample reopens only the few buckets whose box is nearer than that point.
// Buckets are dealt to the warps in turn, so neighbouring ones are updated side by side. The states live in shared
// memory if they fit; points come from L2. In a huge cloud a thread's bucket is a nest of 32, kept in global memory.
// Latency bounds it: for each sample, one trip to L2, three warp reductions and one barrier.
#include "common/box_tree.cuh"
#include "fps/sampling.cuh"

namespace toothops::gpu {
namespace {

// The coordinates travel with the rank, which saves the next step a trip to memory.
template <class T>
struct Sample : Ranked<T> {
  Point<T> at;
};

template <class T>
__device__ Sample<T> warp_farthest(const Sample<T>& own) {
  const Ranked<T> least = warp_least<T>(own);
  const int lane = lane_holding<T>(own, least);
  const auto fetch = [&](T value) { return __shfl_sync(kFullWarp, value, lane); };
  return {least, {fetch(own.at.x), fetch(own.at.y), fetch(own.at.z)}};
}

template <class T>
struct Bucket {
  Box<T> box;
  Sample<T> farthest;

  // Of `count` tiles from `first`, before any sample: nothing is nearer than inf.
  __device__ static Bucket over(const Box<T>* tiles, int tile_count, int first, int count) {
    Bucket bucket{Box<T>::empty(), {Ranked<T>::none(), {}}};
#pragma unroll 1
    for (int tile = first; tile < min(first + count, tile_count); ++tile) bucket.box.include(tiles[tile]);
    return bucket;
  }

  __device__ bool changed_by(const Sample<T>& sample, bool first_step) const {
    if (first_step) return box.lowest_index != kNoIndex;
    return farthest.exists() && (farthest.index == sample.index || box.sq_gap(sample.at) < from_bits(~farthest.key));
  }

  // The warp calls update(lane) for each lane whose bucket has changed. Returns those lanes.
  template <class Update>
  __device__ unsigned refresh(const Sample<T>& sample, bool first_step, Update update) {
    const unsigned changed = __ballot_sync(kFullWarp, changed_by(sample, first_step));
    for (unsigned lanes = changed; lanes; lanes &= lanes - 1) {
      const Sample<T> found = update(first_lane(lanes));
      if (lane_id() == first_lane(lanes)) farthest = found;
    }
    return changed;
  }
};

template <class T>
struct Layout {
  BoxTree<T> tree;
  int bucket_tiles;  // of an innermost bucket
  T* states;         // (batch, tile_count, 32), or null for dynamic shared memory
  Bucket<T>* nests;  // (batch, threads, 32), if nested
};

// One cloud. A state or an inner bucket is only ever touched by one thread, so they need no barrier.
template <class T>
struct Cloud {
  const TilePoint<T>* points;
  const Box<T>* boxes;
  T* states;
  Bucket<T>* nests;
  int tile_count, bucket_tiles;

  __device__ Sample<T> update_bucket(int bucket, const Sample<T>& sample, bool first_step) const {
    constexpr int kInFlight = 32 / sizeof(T);  // tiles whose loads overlap
    Sample<T> farthest{Ranked<T>::none(), {}};
    const int end = min((bucket + 1) * bucket_tiles, tile_count);
    for (int tile = bucket * bucket_tiles; tile < end; tile += kInFlight) {
      const int slot = tile * kWarpSize + lane_id();
      TilePoint<T> loaded[kInFlight];
      T before[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (tile + i == end) break;
        loaded[i] = points[slot + i * kWarpSize];
        before[i] = first_step ? T{INFINITY} : states[slot + i * kWarpSize];
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (tile + i == end) break;
        const TilePoint<T>& point = loaded[i];
        const T state = lowered(isnan(point.at.x) ? T{kSpent} : before[i], point.index, sample.index,
                                sq_distance(sample.at, point.at));
        states[slot + i * kWarpSize] = state;
        const Ranked<T> rank = rank_by_state(point.index, state);
        if (rank < farthest) farthest = {rank, point.at};
      }
    }
    return warp_farthest(farthest);
  }

  __device__ Sample<T> update_nest(int nest, const Sample<T>& sample, bool first_step) const {
    const int first = nest * kWarpSize, own = first + lane_id();
    Bucket<T> bucket;
    if (first_step) {
      bucket = nests[own] = Bucket<T>::over(boxes, tile_count, own * bucket_tiles, bucket_tiles);
    } else {
      bucket = nests[own];
    }
    const unsigned changed =
        bucket.refresh(sample, first_step, [&](int lane) { return update_bucket(first + lane, sample, first_step); });
    if (changed >> lane_id() & 1) nests[own].farthest = bucket.farthest;
    return warp_farthest(bucket.farthest);
  }
};

template <class T, bool Nested>
__global__ void __launch_bounds__(kMostReducingThreads, 1) sample_buckets(FarthestPoints<T> fps, Layout<T> layout) {
  const int64_t id = blockIdx.x;
  const BoxTree<T>& tree = layout.tree;
  const Cloud<T> cloud{tree.points_of(id),
                       tree.boxes_of(id),
                       layout.states ? layout.states + id * tree.tile_count * kWarpSize : dynamic_smem<T>(),
                       Nested ? layout.nests + id * blockDim.x * kWarpSize : nullptr,
                       tree.tile_count,
                       layout.bucket_tiles};
  const auto bucket_of = [](int lane) -> int { return lane * (blockDim.x / kWarpSize) + warp_id(); };
  const int own_tiles = layout.bucket_tiles * (Nested ? kWarpSize : 1);
  Bucket<T> own = Bucket<T>::over(cloud.boxes, tree.tile_count, bucket_of(lane_id()) * own_tiles, own_tiles);

  Sample<T> sample{{first_sample(fps, id, points_of(fps).length(id)), 0}, {}};
  if (sample.exists()) sample.at = Point<T>::at(points_of(fps).row(id, sample.index));
  int speaker = 0;  // the lane with the warp's farthest point
  for (uint32_t step = 0; step < fps.count && sample.exists(); ++step) {
    if (threadIdx.x == 0) fps.index[id * fps.count + step] = sample.index;
    const unsigned changed = own.refresh(sample, step == 0, [&](int lane) {
      return Nested ? cloud.update_nest(bucket_of(lane), sample, step == 0)
                    : cloud.update_bucket(bucket_of(lane), sample, step == 0);
    });
    if (changed) speaker = lane_holding<T>(own.farthest, warp_least<T>(own.farthest));
    sample = block_least<T>(own.farthest, lane_id() == speaker, step);
  }
}

}  // namespace

template <class T>
void sample_by_buckets(const FarthestPoints<T>& fps, const CudaContext& context) {
  constexpr int kMostFlatTiles = 16;  // two trips to L2, as a nest takes; reasoned, not measured on hardware
  Layout<T> layout{build_box_tree(points_of(fps), context)};
  const int64_t tiles = layout.tree.tile_count, slots = tiles * kWarpSize;
  const int most_threads =
      std::clamp(setting("fps_threads", kMostReducingThreads), kWarpSize, kMostReducingThreads) / kWarpSize * kWarpSize;
  const bool nested = setting("fps_nested", tiles > kMostFlatTiles * most_threads);
  const int thread_buckets = nested ? kWarpSize : 1;
  layout.bucket_tiles = divide_up(tiles, most_threads * thread_buckets);
  const unsigned threads = divide_up(tiles, int64_t{layout.bucket_tiles} * thread_buckets * kWarpSize) * kWarpSize;

  const int64_t state_bytes = slots * sizeof(T);
  const bool on_chip =
      state_bytes + kReducingBytes <= device_properties().shared_bytes && !setting("fps_global_states", 0);
  if (!on_chip) layout.states = context.scratch<T>(fps.batch * slots);
  if (nested) layout.nests = context.scratch<Bucket<T>>(fps.batch * threads * kWarpSize);
  launch(nested ? sample_buckets<T, true> : sample_buckets<T, false>, static_cast<unsigned>(fps.batch), threads,
         on_chip ? state_bytes : 0, context, fps, layout);
}

template void sample_by_buckets(const FarthestPoints<float>&, const CudaContext&);
template void sample_by_buckets(const FarthestPoints<double>&, const CudaContext&);

}  // namespace toothops::gpu
