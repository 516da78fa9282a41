// Any number of channels. `parts` blocks own a cloud, and every sample reads all of it, and the states, from global
// memory; that traffic bounds it. A cloud with one block takes all its samples in one launch. A larger one takes a
// launch a sample, since the end of a launch is the one barrier across blocks that needs no co-residency.
#include "fps/sampling.cuh"

namespace toothops::gpu {
namespace {

constexpr int kThreads = 256;

template <class T>
struct Stream {
  FarthestPoints<T> fps;
  T* states;            // (batch, point_count)
  Ranked<T>* farthest;  // (batch, 2, parts): each part's proposal for the next sample, even and odd steps apart
  int parts;

  __device__ Ranked<T>* proposals(int64_t cloud, uint32_t step) const {
    return farthest + (2 * cloud + step % 2) * parts;
  }
};

template <class T>
__device__ uint32_t best_proposal(const Ranked<T>* proposals, int parts) {
  Ranked<T> best = Ranked<T>::none();
  for (int part = lane_id(); part < parts; part += kWarpSize) {
    if (proposals[part] < best) best = proposals[part];
  }
  return warp_least(best).index;
}

template <class T>
__global__ void __launch_bounds__(kThreads, 2) take_samples(Stream<T> stream, uint32_t first_step, uint32_t end_step) {
  const Clouds<T> clouds = points_of(stream.fps);
  const int64_t cloud = blockIdx.x / stream.parts;
  const uint32_t part = blockIdx.x % stream.parts, length = clouds.length(cloud);
  T* states = stream.states + cloud * clouds.count;
  uint32_t sample = first_step == 0 ? first_sample(stream.fps, cloud, length)
                                    : best_proposal(stream.proposals(cloud, first_step), stream.parts);
  Ranked<T> best = Ranked<T>::none();
  for (uint32_t step = first_step; step < end_step && sample != kNoIndex; ++step) {
    if (part == 0 && threadIdx.x == 0) stream.fps.index[cloud * stream.fps.count + step] = sample;
    T most = kSpent;
    uint32_t farthest = kNoIndex;
    for (uint32_t i = part * kThreads + threadIdx.x; i < length; i += stream.parts * kThreads) {
      const T* row = clouds.row(cloud, i);
      const T sq_dist = fold_differences(row, clouds.row(cloud, sample), clouds.channels,
                                         [](T sum, T difference) { return add_square(sum, difference); });
      const T state = step > 0 ? states[i] : is_finite(row, clouds.channels) ? INFINITY : kSpent;
      states[i] = lowered(state, i, sample, sq_dist);
      if (states[i] > most) most = states[i], farthest = i;
    }
    best = block_least<T>(warp_least(rank_by_state(farthest, most)), lane_id() == 0, step);
    sample = best.index;
  }
  if (threadIdx.x == 0) stream.proposals(cloud, end_step)[part] = best;
}

}  // namespace

template <class T>
void sample_by_streaming(const FarthestPoints<T>& fps, const CudaContext& context) {
  // One SM reads about 2^17 values in the time of a launch or two. This is reasoned, not measured on hardware.
  const int64_t parts_to_fill =
      std::min(divide_up(fps.point_count, kThreads), divide_up(2 * device_properties().sm_count, fps.batch));
  const int parts =
      std::clamp(setting("fps_parts", fps.point_count * fps.channels <= 1 << 17 ? 1 : parts_to_fill), 1, 1024);
  const Stream<T> stream{fps, context.scratch<T>(fps.batch * fps.point_count),
                         context.scratch<Ranked<T>>(fps.batch * 2 * parts), parts};
  const uint32_t steps = std::min(fps.count, fps.point_count), steps_per_launch = parts == 1 ? steps : 1;
  uint32_t step = 0;
  do {  // even without steps, the lengths are checked
    const uint32_t end = std::min(step + steps_per_launch, steps);
    launch(take_samples<T>, static_cast<unsigned>(fps.batch * parts), kThreads, 0, context, stream, step, end);
    step = end;
  } while (step < steps);
}

template void sample_by_streaming(const FarthestPoints<float>&, const CudaContext&);
template void sample_by_streaming(const FarthestPoints<double>&, const CudaContext&);

}  // namespace toothops::gpu
