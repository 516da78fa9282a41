// An exact minimum cut, and the mesh geometry that sets one up. CPU only; `bindings.h` checks the arguments.
#pragma once

#include <cstdint>
#include <vector>

namespace toothops {

// Undirected. Every end is in [0, nodes), and both `nodes` and 2 * `edges` are below 2^31.
struct Graph {
  const int64_t* pairs;  // (edges, 2)
  int64_t edges, nodes;
};

// Returns the maximum flow, and marks the smallest source side of a minimum cut. A positive terminal capacity is an arc
// from the source, a negative one an arc to the sink. All capacities' magnitudes sum to less than 2^62.
int64_t max_flow(const Graph& graph, const int64_t* capacities, const int64_t* terminals, bool* source_side);

struct FacePairs {
  std::vector<int64_t> pairs;  // (edges, 2)
  std::vector<float> lengths;
};

// The faces that share an edge, and its length. Vertices at one position count as one.
FacePairs face_pairs(const double* vertices, int64_t vertex_count, const int64_t* faces, int64_t face_count);

// For each label, the nodes of other labels within `width` of its border, along the graph between `points` (nodes, 3).
std::vector<std::vector<int64_t>> bands(const Graph& graph, const float* points, const int64_t* labels,
                                        int64_t label_count, float width);

// Spreads `vectors` (count, 3) onto a sparse grid and reads them back at their `points`, both trilinearly.
void blur(const float* points, const float* vectors, int64_t count, double spacing, float* blurred);

}  // namespace toothops
