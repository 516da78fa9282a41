// A block owns a matrix, and a thread every blockDim-th column. The columns' states lie in shared memory if they fit.
// A step of a search reads one row of costs and takes one barrier. Steps follow one another, so latency bounds it.
#include "assign/assign.h"
#include "common/block_least.cuh"
#include "common/launch.cuh"

namespace toothops::gpu {
namespace {

constexpr int kNone = -1;
constexpr uint32_t kOwned = 1u << 31;  // above a column's number, so that free columns win ties
constexpr uint64_t kSign = uint64_t{1} << 63;

struct Columns {
  double *price, *distance;
  int32_t *previous, *owner;
  bool* settled;

  __host__ __device__ static int64_t doubles(int64_t count) { return 3 * count + divide_up(count, 8); }

  __device__ Columns(double* memory, int64_t count)
      : price(memory),
        distance(price + count),
        previous(reinterpret_cast<int32_t*>(distance + count)),
        owner(previous + count),
        settled(reinterpret_cast<bool*>(owner + count)) {}
};

// Offers the thread's columns the path through a row that owns column `through`, and returns the nearest of them.
template <class T>
__device__ Ranked<double> relax(const Columns& columns, uint32_t count, const T* costs, double offset, int through) {
  double least = INFINITY;
  uint32_t nearest = kNoIndex;
  for (uint32_t column = threadIdx.x; column < count; column += blockDim.x) {
    if (columns.settled[column]) continue;
    const double offered = (costs[column] - columns.price[column]) + offset;
    double distance = columns.distance[column];
    if (isfinite(costs[column]) && offered < distance) {
      columns.distance[column] = distance = offered;
      columns.previous[column] = through;
    }
    const uint32_t tag = column | (columns.owner[column] == kNone ? 0 : kOwned);
    if (distance < least || (distance == least && tag < nearest)) least = distance, nearest = tag;
  }
  return least < INFINITY ? Ranked<double>{nearest, ordered_bits(least)} : Ranked<double>::none();
}

template <class T>
__global__ void __launch_bounds__(kMostReducingThreads, 1) add_rows(Assignment<T> task, double* global_states) {
  const uint32_t count = task.columns;
  const Columns columns(global_states ? global_states + blockIdx.x * Columns::doubles(count) : dynamic_smem<double>(),
                        count);
  const T* cost = task.cost + blockIdx.x * task.rows * count;
  for (uint32_t column = threadIdx.x; column < count; column += blockDim.x) {
    columns.price[column] = 0, columns.distance[column] = INFINITY;
    columns.owner[column] = kNone, columns.settled[column] = false;
  }
  uint32_t step = 0;
  for (int root = 0; root < task.rows; ++root) {
    int row = root, through = kNone, end = kNone;
    double offset = 0, least_offset = 0, last_distance = 0;
    while (true) {
      const Ranked<double> own = relax(columns, count, cost + int64_t{row} * count, offset, through);
      const Ranked<double> next = block_least<double>(warp_least(own), lane_id() == 0, step++);
      if (!next.exists()) break;
      through = next.index & ~kOwned;
      last_distance = from_bits(next.key & kSign ? next.key ^ kSign : ~next.key);
      if (through % blockDim.x == threadIdx.x) columns.settled[through] = true;
      if (!(next.index & kOwned)) {
        end = through;
        break;
      }
      row = columns.owner[through];
      offset = last_distance - (cost[int64_t{row} * count + through] - columns.price[through]);
      if (offset < least_offset) least_offset = offset, end = through;
    }
    for (uint32_t column = threadIdx.x; column < count; column += blockDim.x) {
      if (columns.settled[column]) columns.price[column] += columns.distance[column] - last_distance;
      columns.distance[column] = INFINITY, columns.settled[column] = false;
    }
    for (; threadIdx.x == 0 && end != kNone; end = columns.previous[end]) {
      columns.owner[end] = columns.previous[end] == kNone ? root : columns.owner[columns.previous[end]];
    }
    __syncthreads();
  }
  int64_t* index = task.index + blockIdx.x * (task.by_column ? task.columns : task.rows);
  for (uint32_t column = threadIdx.x; column < count; column += blockDim.x) {
    const int64_t row = columns.owner[column];
    if (row != kNone) index[task.by_column ? column : row] = task.by_column ? row : column;
  }
}

}  // namespace
}  // namespace toothops::gpu

namespace toothops {

template <class T>
void Assignment<T>::cuda(const CudaContext& context) const {
  fill_bytes(index, 0xff, batch * (by_column ? columns : rows), context);
  if (rows == 0) return;
  const int64_t doubles = gpu::Columns::doubles(columns), bytes = doubles * sizeof(double);
  const bool shared = setting("assign_shared", 1) && bytes + gpu::kReducingBytes <= device_properties().shared_bytes;
  launch(gpu::add_rows<T>, static_cast<unsigned>(batch), gpu::reducing_threads(columns, 4), shared ? bytes : 0, context,
         *this, shared ? nullptr : context.scratch<double>(batch * doubles));
}

TOOTHOPS_INSTANTIATE_CUDA(Assignment);

}  // namespace toothops
