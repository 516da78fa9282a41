// A blur of fixed physical radius whose cost per point does not grow with the density of the points.
#include <cmath>

#include "min_cut/min_cut.h"
#include "min_cut/positions.h"

namespace toothops {

void blur(const float* points, const float* vectors, int64_t count, double spacing, float* blurred) {
  Positions cells(count / 4), corners(count / 2);
  std::vector<std::array<int32_t, 8>> corners_of_cell;
  std::vector<int32_t> cell_of_point(count);
  for (int64_t point = 0; point < count; ++point) {
    const float* at = points + 3 * point;
    const double x = std::floor(at[0] / spacing), y = std::floor(at[1] / spacing), z = std::floor(at[2] / spacing);
    cell_of_point[point] = cells.number({x, y, z});
    if (cells.size() == corners_of_cell.size()) continue;
    auto& numbers = corners_of_cell.emplace_back();
    for (int bits = 0; bits < 8; ++bits) {
      numbers[bits] = corners.number({x + (bits & 1), y + (bits >> 1 & 1), z + (bits >> 2)});
    }
  }

  std::vector<std::array<double, 3>> sums(corners.size());
  const auto each_corner = [&](int64_t point, const auto& visit) {
    const int32_t cell = cell_of_point[point];
    double share[3][2];
    for (int axis = 0; axis < 3; ++axis) {
      share[axis][1] = points[3 * point + axis] / spacing - cells[cell][axis];
      share[axis][0] = 1 - share[axis][1];
    }
    for (int bits = 0; bits < 8; ++bits) {
      visit(sums[corners_of_cell[cell][bits]], share[0][bits & 1] * share[1][bits >> 1 & 1] * share[2][bits >> 2]);
    }
  };
  for (int64_t point = 0; point < count; ++point) {
    const double x = vectors[3 * point], y = vectors[3 * point + 1], z = vectors[3 * point + 2];
    each_corner(point, [&](auto& sum, double weight) {
      sum = {sum[0] + weight * x, sum[1] + weight * y, sum[2] + weight * z};
    });
  }
  for (int64_t point = 0; point < count; ++point) {
    double x = 0, y = 0, z = 0;
    each_corner(point, [&](const auto& sum, double weight) {
      x += weight * sum[0], y += weight * sum[1], z += weight * sum[2];
    });
    blurred[3 * point] = x, blurred[3 * point + 1] = y, blurred[3 * point + 2] = z;
  }
}

}  // namespace toothops
