"""A scan's pose from its shape alone.

The canonical frame is in millimetres: +z occlusal, -y anterior, the origin over the middle of the arch at the height
of the cusps. Crowns are found as surface that bends in two directions at once, which the faces and edges of a cast
base do not.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

import toothops
from toothops.mesh import Mesh
from toothops.mesh.features import neighborhood_mean
from toothops.mesh.sample import Surface

_POINTS_PER_MM2 = 2.0
_MAX_POINTS = 60_000
_DIRECTIONS = 600
_SLAB_MM = 4
_SEARCH_RADIUS_MM = 100
_MIN_CROWN_POINTS = 40
_MIN_BENT_SHARE = 0.25
_ARM_MM, _ARM_SHARE = (12, 8), 0.03  # An arm of the arch lies this far aside of and behind the middle of the crowns.


@dataclass(frozen=True)
class Pose:
    """canonical = (vertices * scale - origin) @ rotation.T; `inward` if the scan's faces are wound inside out.

    `bent_share` of the top 5 mm looks like crowns: about 0.8 on a jaw, 0.5 with half its teeth, 0.35 on a teapot.
    `horseshoe`: the crowns run back on both sides, which leaves no doubt about the front.
    """

    rotation: np.ndarray
    origin: np.ndarray
    scale: float = 1.0
    inward: bool = False
    bent_share: float = 1.0
    horseshoe: bool = False

    def apply(self, mesh: Mesh) -> Mesh:
        faces = mesh.faces[:, ::-1] if self.inward else mesh.faces
        return Mesh(self.move(mesh.vertices), faces)

    def move(self, points: np.ndarray) -> np.ndarray:
        # Through torch, since NumPy's matrix product leaves threads spinning on the cores that the networks need.
        return (torch.from_numpy(points * self.scale - self.origin) @ torch.from_numpy(self.rotation.T.copy())).numpy()

    def undo(self, points: np.ndarray) -> np.ndarray:
        return (points @ self.rotation + self.origin) / self.scale

    def turned(self, degrees: float) -> "Pose":
        """The same pose, turned about the occlusal axis."""
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        return replace(self, rotation=np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ self.rotation)


class _Relief(NamedTuple):
    """Points at a fixed density, their normals, and how far the normals around each span all three dimensions.

    The points are in millimetres from `center`, the middle of the scan, whose own unit is `scale` millimetres.
    """

    points: np.ndarray
    normals: np.ndarray
    bending: np.ndarray
    center: np.ndarray
    scale: float


def estimate_pose(mesh: Mesh, scale: float = 1.0, *, flipped: bool = False) -> Pose | None:
    """The pose of a scan whose unit is `scale` millimetres, or None if nothing on it is shaped like crowns.

    `flipped` takes the less likely side of the arch as the occlusal one.
    """
    if (relief := _relief(mesh, scale)) is None:
        return None
    return _pose_on(relief, *_crown_slab(relief, _sphere(_DIRECTIONS)), flipped=flipped)


def candidate_poses(mesh: Mesh, scale: float) -> Iterator[Pose]:
    """Up to four poses, the likeliest first, each worked out only when it is asked for.

    Tall gums or cheeks can put the bulk of a scan above its crowns, so both sides of the arch are offered. Few teeth
    can mislead the search for crowns, so it is repeated near the direction that the whole surface faces.
    """
    if (relief := _relief(mesh, scale)) is None:
        return
    everywhere = _sphere(_DIRECTIONS)
    for directions in (everywhere, everywhere[np.argsort(-everywhere @ relief.normals.mean(0))[:20]]):
        up, level = _crown_slab(relief, directions)
        yield from filter(None, (_pose_on(relief, up, level, flipped=flipped) for flipped in (False, True)))


def _pose_on(relief: _Relief, up: np.ndarray, level: float, *, flipped: bool) -> Pose | None:
    """The pose whose crowns lie in the slab at `level` along `up`."""
    points, bent = relief.points, relief.bending > 0
    crown = bent & (np.abs(points @ up - level) < _SLAB_MM) & (relief.normals @ up > 0)
    if crown.sum() < _MIN_CROWN_POINTS:
        return None
    # The crowns' normals gave `up`. If the bulk of the scan lies on that side of them, they point inward.
    inward = bool(np.clip(points @ up - level, -10, 10).mean() > 0) != flipped
    up = -up if inward else up
    crowns, weights = points[crown], relief.bending[crown]
    middle = np.average(crowns, axis=0, weights=weights)
    back = _posterior(crowns - middle, weights, up)
    origin = middle + up * np.percentile((crowns - middle) @ up, 95)
    bent_share = float(bent[np.abs((points - origin) @ up + 2) < 3].mean())
    if bent_share < _MIN_BENT_SHARE:
        return None
    rotation = np.stack([np.cross(back, up), back, up])
    x, y, _ = rotation @ (crowns - middle).T
    horseshoe = all(np.mean((side * x > _ARM_MM[0]) & (y > _ARM_MM[1])) > _ARM_SHARE for side in (-1, 1))
    return Pose(rotation, relief.center + origin, relief.scale, inward, bent_share, horseshoe)


def _relief(mesh: Mesh, scale: float) -> _Relief | None:
    """None if too little of the surface is bent to hold a crown."""
    center = np.median(mesh.face_centres(), axis=0) * scale
    surface = Surface.of(Mesh(mesh.vertices * scale - center, mesh.faces))
    near = surface.centers.norm(dim=1) < _SEARCH_RADIUS_MM
    count = min(int(float(surface.areas[near].sum()) * _POINTS_PER_MM2), _MAX_POINTS)
    if count < _MIN_CROWN_POINTS:
        return None
    sample = surface.scatter(count, np.random.default_rng(0), near)
    outer = (sample.normals[:, :, None] * sample.normals[:, None, :]).flatten(1)
    spread = neighborhood_mean(outer, toothops.knn_graph(sample.points[None], 16)).view(-1, 3, 3)
    bending = (torch.linalg.det(spread).clamp_min(0).sqrt() - 0.02).clamp_min(0).double().numpy()
    if np.count_nonzero(bending > 0) < _MIN_CROWN_POINTS:
        return None
    return _Relief(sample.points.double().numpy(), sample.normals.double().numpy(), bending, center, scale)


def _crown_slab(relief: _Relief, first: np.ndarray) -> tuple[np.ndarray, float]:
    """The direction and level of the thin slab that holds the most relief facing that way, from `first` guesses."""
    bent = relief.bending > 0
    points, normals, bending = relief.points[bent], relief.normals[bent], relief.bending[bent]
    reach = float(np.linalg.norm(points, axis=1).max())

    def best_of(directions: np.ndarray) -> tuple[np.ndarray, float]:
        slabs = []
        for direction in directions:
            facing = bending * np.maximum(normals @ direction, 0)
            layers = np.bincount((points @ direction + reach).astype(int), facing)
            slabs.append(np.convolve(layers, [0.5, 1, 1, 1, 0.5]))
        best = int(np.argmax([slab.max() for slab in slabs]))
        return directions[best], float(slabs[best].argmax()) - 1.5 - reach

    up, level = best_of(first)
    for step in (0.1, 0.03):
        nearby = up + step * _sphere(40)
        up, level = best_of(np.vstack([up, nearby / np.linalg.norm(nearby, axis=1, keepdims=True)]))
    return up, level


def _sphere(count: int) -> np.ndarray:
    """Evenly spread unit vectors, on a Fibonacci spiral."""
    z = 1 - (2 * np.arange(count) + 1) / count
    angle = np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.stack([np.sqrt(1 - z * z) * np.cos(angle), np.sqrt(1 - z * z) * np.sin(angle), z], axis=1)


def _posterior(crowns: np.ndarray, weights: np.ndarray, up: np.ndarray) -> np.ndarray:
    """The direction in which the parabola that best fits the crowns opens."""
    first, second = np.linalg.svd(up[None])[2][1:]
    fits = []
    for angle in np.radians(np.arange(0, 180, 3)):
        axis = np.cos(angle) * first + np.sin(angle) * second
        across, along = crowns @ np.cross(axis, up), crowns @ axis
        basis = np.stack([across**2, across, np.ones_like(across)], axis=1)
        root = np.sqrt(weights)
        curve = np.linalg.lstsq(basis * root[:, None], along * root, rcond=None)[0]
        distance = np.abs(basis @ curve - along) / np.hypot(1, 2 * curve[0] * across + curve[1])
        fits.append((float(weights @ distance), axis if curve[0] > 0 else -axis))
    return min(fits, key=lambda fit: fit[0])[1]
