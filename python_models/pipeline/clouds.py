"""From a mesh in the canonical pose to the network's input, and from its output back to the faces."""

from dataclasses import dataclass

import numpy as np
import torch

import toothops
from python_models.darch import DArchConfig
from python_models.darch.config import PATCH_POINTS
from python_models.points import NORMAL, POSITION
from python_models.semantic import SemanticConfig
from toothops.mesh import Mesh
from toothops.mesh.features import corner_features, curvature_features
from toothops.mesh.sample import Surface

_POOL_FACTOR = 2.5
_MIN_POINTS = 256
_REACH_MM = 55
_NORMAL_WEIGHT_MM2 = 0.5


@dataclass(frozen=True)
class Cloud:
    """`features` (N, 15), and the `faces` (N,) that the points lie on."""

    features: torch.Tensor
    faces: torch.Tensor


def mirrored(values: torch.Tensor) -> torch.Tensor:
    """Points (..., 3), or curvature features (..., 15), with left and right swapped."""
    signs = values.new_ones(values.shape[-1])
    signs[POSITION.start :: NORMAL.start] = -1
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
        least = PATCH_POINTS if isinstance(self.config, DArchConfig) else _MIN_POINTS
        return min(max(int(self.area * self.config.max_density), least), self.config.points)

    def sample(self, rng: np.random.Generator, count: int | None = None) -> Cloud:
        """An evenly spaced cloud: the farthest points of a denser random draw."""
        count = count or self.point_count
        pool = self.surface.scatter(int(count * _POOL_FACTOR), rng, self.inside)
        sample = pool[toothops.farthest_point_sample(pool.points[None], count)[0]]
        if isinstance(self.config, SemanticConfig) and self.config.preset == "paper":
            return Cloud(corner_features(self.surface, sample.faces), sample.faces)
        return Cloud(curvature_features(sample, pool), sample.faces)

    def to_faces(self, features: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        """Interpolate the `values` (N, C) of sampled points at the centres of the faces inside the region."""
        near = toothops.knn(self.surface.centers[self.inside][None], features[None, :, POSITION], 4)
        # Across the gap between two teeth the points are close, but their normals are opposed.
        agreement = toothops.gather(features[None, :, NORMAL], near.index) @ self.surface.normals[self.inside, :, None]
        distance = near.sq_dist + _NORMAL_WEIGHT_MM2 * (1.05 - agreement[..., 0])
        return toothops.interpolate(values[None], toothops.Neighbors(near.index, distance.square()))[0]
