"""From a mesh in the canonical pose to the network's input, and from its output back to the faces."""

from dataclasses import dataclass

import numpy as np
import torch

import toothops
from python_models.darch import DArchConfig
from python_models.points import NORMAL, POSITION, surface_neighbors
from python_models.semantic import SemanticConfig
from toothops.mesh import Mesh
from toothops.mesh.features import corner_features, curvature_features
from toothops.mesh.sample import Surface

_POOL_FACTOR = 2.5
_REACH_MM = 55
_MOST_FACES = 24_000


@dataclass(frozen=True)
class Cloud:
    """`features` (N, 15), or only positions and normals (N, 6), and the `faces` (N,) that the points lie on."""

    features: torch.Tensor
    faces: torch.Tensor

    def carry(self, values: torch.Tensor, other: "Cloud") -> torch.Tensor:
        """Interpolate the cloud's `values` (N, C) at the points of another on the same surface."""
        return toothops.interpolate(values[None], surface_neighbors(other.features[None], self.features[None]))[0]


def mirrored(values: torch.Tensor) -> torch.Tensor:
    """Points (..., 3), or curvature features (..., 15), with left and right swapped."""
    signs = values.new_ones(values.shape[-1])
    signs[POSITION.start] = signs[NORMAL.start] = -1
    return values * signs


class Region:
    """The part of a posed scan that may hold teeth. A cast base's underside and lower walls are outside it."""

    def __init__(self, posed: Mesh | Surface, config: SemanticConfig | DArchConfig) -> None:
        self.config = config
        self.surface = posed if isinstance(posed, Surface) else Surface.of(posed)
        height = self.surface.centers[:, 2]
        underside = (self.surface.normals[:, 2] < -0.95) & (height < -config.depth / 2)
        near_cusps = (height > -config.depth) & (height < config.depth / 2)
        self.inside = near_cusps & (self.surface.centers.norm(dim=1) < _REACH_MM) & ~underside
        self.area = float(self.surface.areas[self.inside].sum())

    @property
    def point_count(self) -> int:
        return min(max(int(self.area * self.config.max_density), self.config.least_points), self.config.points)

    @property
    def face_count(self) -> int:
        return min(int(self.inside.sum()), _MOST_FACES)

    def sample(self, rng: np.random.Generator, count: int | None = None) -> Cloud:
        """An evenly spaced cloud: the farthest points of a denser random draw."""
        count = count or self.point_count
        pool = self.surface.scatter(int(count * _POOL_FACTOR), rng, self.inside)
        sample = pool[toothops.farthest_point_sample(pool.points[None], count)[0]]
        if self.config.corner_features:
            return Cloud(corner_features(self.surface, sample.faces), sample.faces)
        return Cloud(curvature_features(sample, pool), sample.faces)

    def sample_faces(self, rng: np.random.Generator, count: int | None = None) -> Cloud:
        """The faces themselves: all of a coarse mesh, and a random part of a dense one."""
        inside = np.flatnonzero(self.inside.numpy())
        return self._at_faces(torch.from_numpy(np.sort(rng.choice(inside, count or self.face_count, replace=False))))

    def mirrored(self, cloud: Cloud) -> torch.Tensor:
        """The features of the cloud's mirror image."""
        if not self.config.corner_features:
            return mirrored(cloud.features)
        return mirrored(cloud.features.view(-1, 5, 3)[:, [0, 3, 2, 1, 4]]).flatten(1)

    def to_faces(self, cloud: Cloud, probabilities: torch.Tensor) -> torch.Tensor:
        """From the cloud's points (N, C) to every face (F, C). Outside the region, column 0 has it all."""
        inside = self._at_faces(self.inside.nonzero()[:, 0])
        result = probabilities.new_zeros(len(self.inside), probabilities.shape[1])
        result[:, 0] = 1
        return result.index_copy_(0, inside.faces, cloud.carry(probabilities, inside))

    def _at_faces(self, faces: torch.Tensor) -> Cloud:
        centers, normals = (values.index_select(0, faces) for values in (self.surface.centers, self.surface.normals))
        return Cloud(torch.cat([centers, normals], 1), faces)
