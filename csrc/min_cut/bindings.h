// NumPy glue for `min_cut.h`, included by the module alone. Each function checks its arguments and releases the GIL.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "min_cut/min_cut.h"

namespace toothops::mesh_bindings {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style>;

inline void require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
}

// The length of an array of shape (N,) or (N, columns). Even eight 32-bit indices for each row cannot overflow.
inline int64_t rows(const py::array& array, int columns = 0) {
  require(columns ? array.ndim() == 2 && array.shape(1) == columns : array.ndim() == 1, "an array has the wrong shape");
  require(array.shape(0) < INT32_MAX / 8, "an array has 2^28 rows or more");
  return array.shape(0);
}

inline const int64_t* below(const Array<int64_t>& values, uint64_t limit, const char* message) {
  require(std::all_of(values.data(), values.data() + values.size(), [=](uint64_t value) { return value < limit; }),
          message);
  return values.data();
}

template <class T>
const T* finite(const Array<T>& values) {
  require(std::all_of(values.data(), values.data() + values.size(), [](T value) { return std::isfinite(value); }),
          "a coordinate is not finite");
  return values.data();
}

inline Graph graph_of(const Array<int64_t>& pairs, int64_t nodes) {
  return {below(pairs, nodes, "a pair names a node that does not exist"), rows(pairs, 2), nodes};
}

template <class T>
Array<T> to_array(std::vector<T>&& values) {
  auto* kept = new std::vector<T>(std::move(values));
  const py::capsule owner(kept, [](void* vector) { delete static_cast<std::vector<T>*>(vector); });
  return Array<T>(kept->size(), kept->data(), owner);
}

template <class Work>
auto without_gil(const Work& work) {
  const py::gil_scoped_release released;
  return work();
}

inline py::tuple cut(const Array<int64_t>& pairs, const Array<int64_t>& capacities, const Array<int64_t>& terminals) {
  const Graph graph = graph_of(pairs, rows(terminals));
  require(rows(capacities) == graph.edges, "there must be one capacity for each pair");
  const int64_t *inner = below(capacities, uint64_t{1} << 63, "a capacity is negative"), *outer = terminals.data();
  double total = 0;
  for (int64_t edge = 0; edge < graph.edges; ++edge) total += inner[edge];
  for (int64_t node = 0; node < graph.nodes; ++node) total += std::abs(static_cast<double>(outer[node]));
  require(total < 0x1p61, "the capacities sum to 2^61 or more");
  Array<bool> source_side(graph.nodes);
  bool* side = source_side.mutable_data();
  return py::make_tuple(without_gil([&] { return max_flow(graph, inner, outer, side); }), source_side);
}

inline py::tuple pairs_of(const Array<double>& vertices, const Array<int64_t>& faces) {
  const int64_t vertex_count = rows(vertices, 3), face_count = rows(faces, 3);
  const double* points = finite(vertices);
  const int64_t* corners = below(faces, vertex_count, "a face uses a vertex that does not exist");
  FacePairs found = without_gil([&] { return face_pairs(points, vertex_count, corners, face_count); });
  return py::make_tuple(to_array(std::move(found.pairs)), to_array(std::move(found.lengths)));
}

inline py::list bands_of(const Array<int64_t>& pairs, const Array<float>& points, const Array<int64_t>& labels,
                         uint16_t label_count, float width) {
  const Graph graph = graph_of(pairs, rows(points, 3));
  require(rows(labels) == graph.nodes, "there must be one label for each point");
  const int64_t* label = below(labels, label_count, "a label is out of range");
  const float* at = points.data();
  py::list result;
  for (auto& band : without_gil([&] { return bands(graph, at, label, label_count, width); })) {
    result.append(to_array(std::move(band)));
  }
  return result;
}

inline Array<float> blurred(const Array<float>& points, const Array<float>& vectors, float spacing) {
  const int64_t count = rows(points, 3);
  require(rows(vectors, 3) == count, "there must be one vector for each point");
  require(spacing > 0, "the spacing must be positive");
  Array<float> result({count, int64_t{3}});
  const float *at = finite(points), *from = vectors.data();
  float* to = result.mutable_data();
  without_gil([&] { blur(at, from, count, spacing, to); });
  return result;
}

inline void add_to(py::module_& module) {
  module.def("min_cut", &cut);
  module.def("face_pairs", &pairs_of);
  module.def("bands", &bands_of);
  module.def("blur", &blurred);
}

}  // namespace toothops::mesh_bindings
