// One bounded Dijkstra search outwards from each label's border.
#include <cmath>
#include <queue>

#include "min_cut/buckets.h"
#include "min_cut/min_cut.h"

namespace toothops {
namespace {

struct Step {
  float distance;
  int32_t node;
  bool operator<(const Step& other) const { return distance > other.distance; }  // the nearest comes first
};

}  // namespace

std::vector<std::vector<int64_t>> bands(const Graph& graph, const float* points, const int64_t* labels,
                                        int64_t label_count, float width) {
  const auto between = [&](int64_t from, int64_t to) {
    const float *a = points + 3 * from, *b = points + 3 * to;
    const float x = a[0] - b[0], y = a[1] - b[1], z = a[2] - b[2];
    return std::sqrt(x * x + y * y + z * z);
  };
  Buckets<int32_t> neighbors(graph.nodes, [&](const auto& put) {
    for (int64_t end = 0; end < 2 * graph.edges; ++end) put(graph.pairs[end], graph.pairs[end ^ 1]);
  });
  std::vector<std::vector<Step>> borders(label_count);
  for (int64_t end = 0; end < 2 * graph.edges; ++end) {
    const int32_t inside = graph.pairs[end], outside = graph.pairs[end ^ 1];
    if (labels[inside] != labels[outside]) borders[labels[inside]].push_back({between(inside, outside) / 2, outside});
  }

  std::vector<std::vector<int64_t>> result(label_count);
  std::vector<float> shortest(graph.nodes, width);
  for (int64_t label = 0; label < label_count; ++label) {
    std::priority_queue<Step> queue;
    const auto offer = [&](Step step) {
      if (!(step.distance < shortest[step.node])) return;
      shortest[step.node] = step.distance;
      queue.push(step);
    };
    for (Step step : borders[label]) offer(step);
    while (!queue.empty()) {
      const Step step = queue.top();
      queue.pop();
      if (step.distance > shortest[step.node]) continue;
      result[label].push_back(step.node);
      for (int32_t next : neighbors[step.node]) {
        if (labels[next] != label) offer({step.distance + between(step.node, next), next});
      }
    }
    for (int64_t node : result[label]) shortest[node] = width;
  }
  return result;
}

}  // namespace toothops
