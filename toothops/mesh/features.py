"""The 15 features of a sampled point: position (3), local shape (9), normal (3)."""

import torch
from torch.nn.functional import normalize

import toothops
from toothops.mesh.sample import Surface, SurfacePoints

_NEIGHBORS = 8
_WIDEST_ROUNDS = 4


def corner_features(surface: Surface, faces: torch.Tensor) -> torch.Tensor:
    """DC-Net's features: the face's centre, its corners from there, its normal. They vary with the triangulation."""
    centers = surface.centers[faces]
    return torch.cat([centers, (surface.corners[faces] - centers[:, None]).flatten(1), surface.normals[faces]], 1)


def curvature_features(sample: SurfacePoints, pool: SurfacePoints) -> torch.Tensor:
    """Features that do not vary with the triangulation: three measures of bending, at each of three scales.

    The finest scale and the normal are means over `pool`, a denser draw from the same surface.
    """
    fine = neighborhood_mean(_moments(pool), _neighbors(sample, pool))
    graph = _neighbors(sample, sample)
    middle = wide = neighborhood_mean(fine, graph)
    for _ in range(_WIDEST_ROUNDS):
        wide = neighborhood_mean(wide, graph)
    normals = normalize(fine[:, 3:6], dim=1)
    shape = [measure for moments in (fine, middle, wide) for measure in _bending(sample.points, normals, moments)]
    return torch.cat([sample.points, torch.stack(shape, 1), normals], 1)


def neighborhood_mean(values: torch.Tensor, neighbors: toothops.Neighbors) -> torch.Tensor:
    """The plain mean of `values` (N, C) over each row of one cloud's `neighbors`."""
    equally_far = toothops.Neighbors(neighbors.index, torch.ones_like(neighbors.sq_dist))
    return toothops.interpolate(values[None], equally_far)[0]


def _neighbors(queries: SurfacePoints, among: SurfacePoints) -> toothops.Neighbors:
    return toothops.knn(queries.points[None], among.points[None], _NEIGHBORS)


def _dot(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return (a * b) @ a.new_ones(3)


def _moments(surface: SurfacePoints) -> torch.Tensor:
    return torch.cat([surface.points, surface.normals, _dot(surface.points, surface.normals)[:, None]], 1)


def _bending(points: torch.Tensor, normals: torch.Tensor, moments: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Height above the neighbourhood, spread of its normals, and how they fan out (negative in a groove)."""
    mean_point, mean_normal, mean_dot = moments[:, :3], moments[:, 3:6], moments[:, 6]
    spread = (1 - _dot(mean_normal, mean_normal)).clamp_min(0).sqrt()
    return _dot(points - mean_point, normals), spread, mean_dot - _dot(mean_point, mean_normal)
