// Chooses the algorithm from the sizes alone. The thresholds come from instruction counts, not from a GPU.
#include <type_traits>

#include "neighbors/algorithms.cuh"
#include "neighbors/query.cuh"

namespace toothops {
namespace {

// The values of the setting "neighbors".
enum class Algorithm { automatic, scan, tree, select, tiles, filter };

template <class T>
bool applies(Algorithm algorithm, const NeighborSearch<T>& search) {
  if (search.point_count == 0) return algorithm == Algorithm::scan;
  switch (algorithm) {
    case Algorithm::scan:
    case Algorithm::select:
      return true;
    case Algorithm::tree:
      return search.channels == 3;
    case Algorithm::tiles:
      return search.channels > 3;
    case Algorithm::filter:
      return std::is_same_v<T, float> && search.channels > 3 && search.channels <= gpu::kMostFilterChannels &&
             !search.by_index && gpu::most_neighbors(search) <= gpu::kMostFilterNeighbors;
    default:
      return false;
  }
}

template <class T>
Algorithm choose(const NeighborSearch<T>& search) {
  const auto forced = static_cast<Algorithm>(setting("neighbors", 0));
  if (applies(forced, search)) return forced;

  const int64_t points = search.point_count, k = gpu::most_neighbors(search), rows = gpu::row_count(search);
  const double pairs = static_cast<double>(rows) * points;
  const bool few_rows = rows <= 4 * device_properties().sm_count;  // a warp a row would leave the card idle
  if (search.channels == 3) {
    if (points <= 256) return Algorithm::scan;
    if (k > 128 && (points <= 32 * k || few_rows)) return Algorithm::select;
    return points <= 4096 && pairs <= 1 << 23 ? Algorithm::scan : Algorithm::tree;
  }
  if (points <= 64) return Algorithm::scan;
  if (points >= 1024 && pairs >= 1 << 22 && applies(Algorithm::filter, search)) return Algorithm::filter;
  return few_rows || k > 512 ? Algorithm::select : Algorithm::tiles;
}

}  // namespace

template <class T>
void NeighborSearch<T>::cuda(const CudaContext& context) const {
  if (gpu::row_count(*this) == 0) return;
  switch (choose(*this)) {
    case Algorithm::tree:
      return gpu::search_by_tree(*this, context);
    case Algorithm::select:
      return gpu::search_by_select(*this, context);
    case Algorithm::tiles:
      return gpu::search_by_tiles(*this, context);
    case Algorithm::filter:
      if constexpr (std::is_same_v<T, float>) gpu::search_by_filter(*this, context);
      return;
    default:
      return gpu::search_by_scan(*this, context);
  }
}

TOOTHOPS_INSTANTIATE_CUDA(NeighborSearch);

}  // namespace toothops
