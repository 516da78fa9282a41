// Builds a BoxTree: a curve key for each point, one radix sort, then a warp for each box. All of it streams through
// global memory, and the sort takes most of the time. The order affects only speed, never a result.
#include "common/box_tree.cuh"
#include "common/radix_sort.cuh"

namespace toothops::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarpSize;

template <class T>
constexpr int kExponentBits = sizeof(T) == 4 ? 8 : 11;

// The place of a cell along Hilbert's curve through a cube of 2^bits cells a side (Skilling, 2004).
__device__ uint64_t hilbert_place(uint32_t x, uint32_t y, uint32_t z, int bits) {
  uint64_t place = 0;
  uint32_t parity = 0;
  for (int bit = bits - 1; bit >= 0; --bit) {
    const uint32_t below = (1u << bit) - 1;
    const auto turn = [&](uint32_t& axis) {
      const uint32_t set = axis >> bit & 1, exchanged = set ? 0 : (x ^ axis) & below;
      axis ^= exchanged;
      x ^= set ? below : exchanged;
      parity ^= set;
      place = place << 1 | parity;
    };
    turn(x);
    turn(y);
    turn(z);
  }
  return place;
}

template <class T>
__device__ T largest_magnitude(const Point<T>& p) {
  return max(max(fabs(p.x), fabs(p.y)), fabs(p.z));
}

// Of 32 evenly spread points, the finite one nearest the origin: floating point is finest there, so keys should be too.
template <class T>
__device__ Point<T> find_anchor(const Clouds<T>& clouds, int64_t cloud) {
  const uint32_t length = clouds.length(cloud);
  Ranked<T> own = Ranked<T>::none();
  if (length > 0) {
    const uint32_t index = uint64_t{length} * (2 * lane_id() + 1) / (2 * kWarpSize);
    const Point<T> point = Point<T>::at(clouds.row(cloud, index));
    if (point.finite()) own = {index, to_bits(largest_magnitude(point))};
  }
  const Ranked<T> nearest = warp_least(own);
  return nearest.exists() ? Point<T>::at(clouds.row(cloud, nearest.index)) : Point<T>{};
}

// A grid over the bounding box would put a whole scan into one cell as soon as one point lies far away. So the key is a
// floating-point one: first the least power-of-two cube about the anchor that holds the point, then the curve in it.
template <class T>
__device__ uint64_t curve_key(const Point<T>& point, const Point<T>& anchor, int axis_bits) {
  constexpr int kBias = (1 << (kExponentBits<T> - 1)) - 1;
  const Point<T> offset{point.x / 2 - anchor.x / 2, point.y / 2 - anchor.y / 2, point.z / 2 - anchor.z / 2};
  const int exponent = to_bits(largest_magnitude(offset)) >> (8 * sizeof(T) - 1 - kExponentBits<T>);
  const int half_side = 1 << (axis_bits - 1);
  const auto cell = [&](T value) {
    return half_side + static_cast<int>(floor(ldexp(value, kBias - exponent + axis_bits - 2)));
  };
  const uint64_t place = hilbert_place(cell(offset.x), cell(offset.y), cell(offset.z), axis_bits);
  return static_cast<uint64_t>(exponent) << 3 * axis_bits | place;
}

// Calls use(cloud, index, key) for each row of `rows`, on the curve of `clouds`. A warp owns 32 rows of one cloud.
// A row that is not finite or lies past its length has the greatest key.
template <class T, class Use>
__device__ void with_key(const Clouds<T>& clouds, const Clouds<T>& rows, int axis_bits, Use use) {
  const int64_t warp = grid_thread() / kWarpSize, cloud_warps = divide_up(rows.count, kWarpSize);
  const int64_t cloud = warp / cloud_warps;
  if (cloud >= clouds.batch) return;
  const uint32_t index = warp % cloud_warps * kWarpSize + lane_id();
  const Point<T> anchor = find_anchor(clouds, cloud);
  uint64_t key = ~uint64_t{0} >> (64 - kExponentBits<T> - 3 * axis_bits);
  if (index < rows.length(cloud)) {
    const Point<T> point = Point<T>::at(rows.row(cloud, index));
    if (point.finite()) key = curve_key(point, anchor, axis_bits);
  }
  if (index < rows.count) use(cloud, index, key);
}

template <class T>
__global__ void __launch_bounds__(kThreads) find_keys(Clouds<T> clouds, int axis_bits, uint64_t* keys) {
  with_key(clouds, clouds, axis_bits,
           [&](int64_t cloud, uint32_t index, uint64_t key) { keys[cloud * clouds.count + index] = key; });
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    bisect_keys(BoxTree<T> tree, Clouds<T> clouds, Clouds<T> queries, uint32_t* homes) {
  with_key(clouds, queries, tree.axis_bits, [&](int64_t cloud, uint32_t index, uint64_t key) {
    uint32_t low = 0;
    for (uint32_t high = tree.tile_count; high - low > 1;) {
      const uint32_t middle = (low + high) / 2;
      (tree.keys[cloud * clouds.count + middle * kWarpSize] < key ? low : high) = middle;
    }
    homes[cloud * queries.count + index] = low;
  });
}

template <class T>
__device__ void store_union(const Box<T>& own, Box<T>* destination) {
  const Box<T> box{{warp_min(own.low.x), warp_min(own.low.y), warp_min(own.low.z)},
                   {warp_max(own.high.x), warp_max(own.high.y), warp_max(own.high.z)},
                   warp_min(own.lowest_index)};
  if (lane_id() == 0) *destination = box;
}

template <class T>
__global__ void __launch_bounds__(kThreads) fill_tiles(Clouds<T> clouds, const uint32_t* order, BoxTree<T> tree) {
  const int64_t warp = grid_thread() / kWarpSize, cloud = warp / tree.tile_count;
  if (cloud >= clouds.batch) return;
  const uint32_t tile = warp % tree.tile_count, slot = tile * kWarpSize + lane_id();
  TilePoint<T> stored{{NAN, NAN, NAN}, slot < clouds.count ? order[cloud * clouds.count + slot] : kNoIndex};
  Box<T> box = Box<T>::empty();
  if (stored.index < clouds.length(cloud)) {
    const Point<T> point = Point<T>::at(clouds.row(cloud, stored.index));
    if (point.finite()) stored.at = point, box = {point, point, stored.index};
  }
  tree.points_of(cloud)[slot] = stored;
  store_union(box, tree.boxes_of(cloud) + tile);
}

template <class T>
__global__ void __launch_bounds__(kThreads) fill_level(BoxTree<T> tree, int64_t batch, int level, int children_start) {
  const int64_t warp = grid_thread() / kWarpSize, cloud = warp / tree.level_size(level);
  if (cloud >= batch) return;
  const int node = warp % tree.level_size(level), child = node * kWarpSize + lane_id();
  const int child_count = tree.level_size(level - 1);
  Box<T>* children = tree.boxes_of(cloud) + children_start;
  Box<T> box = Box<T>::empty();
  if (child < child_count) box = children[child];
  store_union(box, children + child_count + node);
}

}  // namespace

template <class T>
BoxTree<T> build_box_tree(const Clouds<T>& clouds, const CudaContext& context) {
  BoxTree<T> tree{};
  tree.box_count = tree.tile_count = divide_up(clouds.count, kWarpSize);
  while (tree.level_size(tree.top_level) > kWarpSize) tree.box_count += tree.level_size(++tree.top_level);
  tree.points = context.scratch<TilePoint<T>>(clouds.batch * tree.tile_count * kWarpSize);
  tree.boxes = context.scratch<Box<T>>(clouds.batch * tree.box_count);

  // Each 8 bits cost a pass of the sort. A small cloud needs few cells, and loses little if they are too coarse.
  const int key_bits = std::clamp(setting("curve_bits", clouds.count <= 16384 ? 40 : 64), 16, 64);
  tree.axis_bits = (key_bits - kExponentBits<T>) / 3;
  const auto blocks = [&](int level) -> unsigned { return divide_up(clouds.batch * tree.level_size(level), kWarps); };

  uint64_t* keys = context.scratch<uint64_t>(clouds.batch * clouds.count);
  launch(find_keys<T>, blocks(0), kThreads, 0, context, clouds, tree.axis_bits, keys);
  const auto sorted = radix_sort(keys, clouds.batch, clouds.count, kExponentBits<T> + 3 * tree.axis_bits, context);
  tree.keys = sorted.keys;
  launch(fill_tiles<T>, blocks(0), kThreads, 0, context, clouds, sorted.order, tree);
  for (int level = 1, children_start = 0; level <= tree.top_level; ++level) {
    launch(fill_level<T>, blocks(level), kThreads, 0, context, tree, clouds.batch, level, children_start);
    children_start += tree.level_size(level - 1);
  }
  return tree;
}

template <class T>
const uint32_t* find_home_tiles(const BoxTree<T>& tree, const Clouds<T>& clouds, const Clouds<T>& queries,
                                const CudaContext& context) {
  uint32_t* homes = context.scratch<uint32_t>(queries.batch * queries.count);
  const unsigned blocks = divide_up(queries.batch * divide_up(queries.count, kWarpSize), kWarps);
  launch(bisect_keys<T>, blocks, kThreads, 0, context, tree, clouds, queries, homes);
  return homes;
}

template const uint32_t* find_home_tiles(const BoxTree<float>&, const Clouds<float>&, const Clouds<float>&,
                                         const CudaContext&);
template const uint32_t* find_home_tiles(const BoxTree<double>&, const Clouds<double>&, const Clouds<double>&,
                                         const CudaContext&);
template BoxTree<float> build_box_tree(const Clouds<float>&, const CudaContext&);
template BoxTree<double> build_box_tree(const Clouds<double>&, const CudaContext&);

}  // namespace toothops::gpu
