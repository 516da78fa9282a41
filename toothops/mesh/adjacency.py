"""Which faces meet, how the surface bends between them, and which lie near a border between labels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from toothops.extension import native
from toothops.mesh.sample import Surface
from toothops.mesh.scan import Mesh

Vectors = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Adjacency:
    """`pairs` (E, 2) of faces that share an edge, and the `lengths` (E,) of those edges."""

    pairs: NDArray[np.int64]
    lengths: NDArray[np.float32]

    @staticmethod
    def of(mesh: Mesh) -> "Adjacency":
        """Vertices at one position count as one. Every two faces on an edge are a pair, unless it has over 16."""
        ends, lengths = native.face_pairs(mesh.vertices, mesh.faces)
        return Adjacency(ends.reshape(-1, 2), lengths)

    def around(self, faces: NDArray[np.bool_]) -> tuple[NDArray[np.int64], "Adjacency"]:
        """The pairs that touch the mask `faces`, renumbered: the faces in them, in order, and their adjacency."""
        rows = np.flatnonzero(faces[self.pairs[:, 0]] | faces[self.pairs[:, 1]])
        pairs, used = self.pairs.take(rows, 0), np.zeros_like(faces)
        used[pairs] = True
        kept, numbers = np.flatnonzero(used), np.empty(len(faces), np.int64)
        numbers[kept] = np.arange(len(kept))
        return kept, Adjacency(numbers[pairs], self.lengths[rows])

    def bands(self, surface: Surface, labels: NDArray[np.int64], count: int, width: float) -> list[NDArray[np.int64]]:
        """For each of `count` labels, the other faces within `width` of its border, walking from centre to centre."""
        return native.bands(self.pairs, surface.centers.numpy(), labels, count, width)

    def angles(self, centers: Vectors, normals: Vectors) -> NDArray:
        """How far the normal turns at each edge, in radians: positive in a groove, 0 beside a face without area."""
        first, second = (normals.take(faces, 0) for faces in self.pairs.T)
        cross = np.cross(first, second)
        angles = np.arctan2(np.sqrt(_dot(cross, cross)), _dot(first, second) + 1e-20)
        return angles * np.sign(_dot(first - second, self._steps(centers)))

    def curvatures(self, centers: Vectors, area_vectors: Vectors, scale: float) -> NDArray:
        """The curvature across each edge, positive in a groove, from normals averaged over about `scale`."""
        normals = native.blur(centers, area_vectors, scale)
        normals /= np.sqrt(_dot(normals, normals))[:, None] + 1e-20
        steps = self._steps(centers)
        return -_dot(self._steps(normals), steps) / (_dot(steps, steps) + (scale / 100) ** 2)

    def _steps(self, values: Vectors) -> Vectors:
        return values.take(self.pairs[:, 1], 0) - values.take(self.pairs[:, 0], 0)


def _dot(a: NDArray, b: NDArray) -> NDArray:
    return np.einsum("ij,ij->i", a, b)
