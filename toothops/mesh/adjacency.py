"""Which faces meet, how the surface bends between them, and which lie near a border between labels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from toothops.extension import native
from toothops.mesh.sample import Surface
from toothops.mesh.scan import Mesh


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

    def concavity(self, centers: NDArray[np.float32], area_vectors: NDArray[np.float32], scale: float) -> NDArray:
        """The curvature across each edge, positive in a groove, from normals averaged over about `scale`."""
        normals = native.blur(centers, area_vectors, scale)
        normals /= np.sqrt(_dot(normals, normals))[:, None] + 1e-20
        first, second = self.pairs.T
        step = centers.take(second, 0) - centers.take(first, 0)
        turn = normals.take(first, 0) - normals.take(second, 0)
        return _dot(turn, step) / (_dot(step, step) + (scale / 100) ** 2)


def _dot(a: NDArray, b: NDArray) -> NDArray:
    return np.einsum("ij,ij->i", a, b)
