"""Points spread over a mesh by area, so that nothing downstream depends on the size of its triangles."""

from dataclasses import dataclass

import numpy as np
import torch

from toothops.mesh.scan import Mesh

_FARTHEST_MM = 1e6  # A stray vertex beyond this would overflow the areas of its faces.


@dataclass(frozen=True)
class SurfacePoints:
    """Points on a mesh: `points` and unit `normals`, (N, 3) float32, and the `faces` they lie on, (N,)."""

    points: torch.Tensor
    normals: torch.Tensor
    faces: torch.Tensor

    def __len__(self) -> int:
        return len(self.faces)

    def __getitem__(self, rows: torch.Tensor) -> "SurfacePoints":
        return SurfacePoints(self.points[rows], self.normals[rows], self.faces[rows])


@dataclass(frozen=True)
class Surface:
    """A mesh's triangles, measured: `corners` (F, 3, 3), `centers` and unit `normals` (F, 3), `areas` (F,)."""

    corners: torch.Tensor
    centers: torch.Tensor
    normals: torch.Tensor
    areas: torch.Tensor

    @staticmethod
    def of(mesh: Mesh) -> "Surface":
        """`mesh` is in millimetres, near the origin."""
        vertices = mesh.vertices.clip(-_FARTHEST_MM, _FARTHEST_MM).astype(np.float32)
        corners = torch.from_numpy(vertices.take(mesh.faces, axis=0))
        first, second, third = corners.unbind(1)
        cross = torch.linalg.cross(second - first, third - first)
        length = cross.norm(dim=1)
        return Surface(corners, (first + second + third) / 3, cross / length.clamp_min(1e-20)[:, None], length / 2)

    def scatter(self, count: int, rng: np.random.Generator, among: torch.Tensor | None = None) -> SurfacePoints:
        """Draw `count` points, evenly by area, from the faces that the mask `among` keeps (default: all)."""
        running_area = (self.areas if among is None else self.areas * among).double().cumsum(0)
        # One draw from each equal slice of the area: far fewer clumps and holes than independent draws.
        slices = torch.from_numpy((np.arange(count) + rng.uniform(0.001, 0.999, count)) / count)
        faces = torch.searchsorted(running_area, slices * running_area[-1])
        weights = torch.from_numpy(rng.standard_exponential((count, 3), dtype=np.float32)) + 1e-12
        weights /= weights.sum(1, keepdim=True)
        first, second, third = (self.corners.index_select(0, faces) * weights[:, :, None]).unbind(1)
        return SurfacePoints(first + second + third, self.normals.index_select(0, faces), faces)
