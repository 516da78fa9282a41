// Face adjacency in linear time: weld vertices by hashing, then bucket each face's sides by their lower vertex.
#include <algorithm>
#include <cmath>

#include "min_cut/buckets.h"
#include "min_cut/min_cut.h"
#include "min_cut/positions.h"

namespace toothops {
namespace {

// Every two faces on an edge are paired, since any choice among them would depend on their order. Past this many the
// edge is debris, and pairs none: their number would grow with the square.
constexpr int kMostFacesOnEdge = 16;

struct Side {
  int32_t higher_vertex, face;
};

}  // namespace

FacePairs face_pairs(const double* vertices, int64_t vertex_count, const int64_t* faces, int64_t face_count) {
  Positions positions(std::min(vertex_count, face_count));
  std::vector<int32_t> welded(vertex_count);
  for (int64_t vertex = 0; vertex < vertex_count; ++vertex) {
    welded[vertex] = positions.number({vertices[3 * vertex], vertices[3 * vertex + 1], vertices[3 * vertex + 2]});
  }
  Buckets<Side> sides(positions.size(), [&](const auto& put) {
    for (int32_t face = 0; face < face_count; ++face) {
      const int32_t a = welded[faces[3 * face]], b = welded[faces[3 * face + 1]], c = welded[faces[3 * face + 2]];
      const int32_t low = std::min(a, std::min(b, c)), high = std::max(a, std::max(b, c));
      const int32_t middle = a ^ b ^ c ^ low ^ high;
      if (low != high) put(low, Side{high, face});
      if (low == middle || middle == high) continue;  // collapsed to one edge or a point
      put(low, Side{middle, face});
      put(middle, Side{high, face});
    }
  });

  FacePairs result;
  result.pairs.reserve(3 * face_count);
  result.lengths.reserve(3 * face_count / 2);
  for (size_t vertex = 0; vertex < positions.size(); ++vertex) {
    const auto around = sides[vertex];
    std::sort(around.first, around.last, [](Side a, Side b) { return a.higher_vertex < b.higher_vertex; });
    for (const Side *first = around.first, *last = first; first != around.last; first = last) {
      while (last != around.last && last->higher_vertex == first->higher_vertex) ++last;
      if (last - first > kMostFacesOnEdge) continue;
      const auto &from = positions[vertex], &to = positions[first->higher_vertex];
      const double x = to[0] - from[0], y = to[1] - from[1], z = to[2] - from[2];
      for (const Side* one = first; one != last; ++one) {
        for (const Side* other = one + 1; other != last; ++other) {
          result.pairs.push_back(one->face);
          result.pairs.push_back(other->face);
          result.lengths.push_back(std::sqrt(x * x + y * y + z * z));
        }
      }
    }
  }
  return result;
}

}  // namespace toothops
