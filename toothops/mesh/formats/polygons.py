"""What every parser returns, and the size limits that every parser applies before it allocates."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

MAX_FACES = 5_000_000
MAX_VERTICES = 3 * MAX_FACES


def check_size(faces: int, vertices: int = 0) -> None:
    """Refuse counts past the limits."""
    for count, limit, items in ((faces, MAX_FACES, "faces"), (vertices, MAX_VERTICES, "vertices")):
        if count > limit:
            raise ValueError(f"{count:,} {items} are more than the limit of {limit:,}; decimate the scan first")


@dataclass(frozen=True, eq=False)
class Polygons:
    """A file's contents. Polygon i owns the next `sizes[i]` entries of `corners`; data are keyed by lower-case name."""

    vertices: NDArray
    corners: NDArray
    sizes: NDArray
    face_data: dict[str, NDArray] = field(default_factory=dict)
    vertex_data: dict[str, NDArray] = field(default_factory=dict)

    def triangles(self) -> NDArray:
        """Split each polygon into a fan, keeping the file's order."""
        if (self.sizes < 3).any():
            raise ValueError(f"face {np.argmax(self.sizes < 3)} has fewer than 3 corners")
        count = len(self.corners) - 2 * len(self.sizes)
        check_size(count, len(self.vertices))
        if count == len(self.sizes):
            return self.corners.reshape(-1, 3)
        first = self.per_triangle(np.cumsum(self.sizes) - self.sizes)
        second = np.arange(count) + 2 * self.per_triangle(np.arange(len(self.sizes))) + 1
        return self.corners[np.stack([first, second, second + 1], axis=1)]

    def per_triangle(self, values: NDArray) -> NDArray:
        """Repeat each polygon's value for its triangles."""
        return np.repeat(values, self.sizes - 2, axis=0)
