"""Removing islands from per-face predictions: one piece for each tooth, and no specks.

Faces are linked by distance, not by shared vertices, so a mesh with cracks is cleaned like any other. A piece that only
a hole parts from the rest of its class is no island.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import toothops
from python_models.pipeline.instances import SMALLEST_TOOTH_MM2
from toothops.mesh.sample import Surface

_CELL_MM = 0.5
_LINKS = 8
_WIDEST_HOLE_MM = 5.0
_CLASS_OFFSET_MM = 1000
_SHORE_MM2 = 1.0  # This much of a piece, or half of it, must face its own class across the hole.
_HOLES_IN_A_ROW = 3


@dataclass(frozen=True)
class _Cells:
    """Faces of one class in one small cube, merged so that `links` (N, k) reach equally far on any mesh."""

    centers: np.ndarray
    areas: np.ndarray
    links: np.ndarray


def remove_islands(surface: Surface, probabilities: torch.Tensor, classes: np.ndarray) -> np.ndarray:
    """Clean each face's class. An island takes its next best class, or else its surroundings'."""
    if not classes.any():
        return classes
    cells, cell_of, classes = _merge(surface, classes)
    islands = _islands(cells, classes)
    if islands.any():
        faces = np.flatnonzero(islands[cell_of])
        votes = np.zeros((np.count_nonzero(islands), probabilities.shape[1]))
        np.add.at(votes, (islands.cumsum() - 1)[cell_of[faces]], probabilities.numpy()[faces])
        votes[np.arange(len(votes)), classes[islands]] = -1
        classes[islands] = votes.argmax(1)
        islands = _islands(cells, classes)
        around = _nearest(cells.centers[islands], cells.centers[~islands])[:, 0]
        classes[islands] = np.append(classes[~islands], 0)[around]  # Gingiva, where nothing is near.
    return classes[cell_of]


def _merge(surface: Surface, classes: np.ndarray) -> tuple[_Cells, np.ndarray, np.ndarray]:
    """The cells, each face's cell, and each cell's class."""
    axes = surface.centers.numpy().T
    x, y, z = np.clip(axes / _CELL_MM + 2048, 0, 4095).astype(np.int64)
    keys, cell_of = np.unique(classes << 36 | x << 24 | y << 12 | z, return_inverse=True)
    sums = np.stack([np.bincount(cell_of, axis) for axis in axes], 1)
    centers = (sums / np.bincount(cell_of)[:, None]).astype(np.float32)
    links = _nearest(centers, centers, _LINKS)
    links = np.where(links >= 0, links, np.arange(len(keys))[:, None])
    return _Cells(centers, np.bincount(cell_of, surface.areas.numpy()), links), cell_of, keys >> 36


def _islands(cells: _Cells, classes: np.ndarray) -> np.ndarray:
    """Which cells lie in a speck, or in a piece of a tooth other than its largest."""
    piece = _pieces(cells.links, classes)
    piece_areas = np.bincount(piece, cells.areas)
    area, largest = piece_areas[piece], np.zeros(classes.max() + 1)
    np.maximum.at(largest, classes, area)
    islands = (area < SMALLEST_TOOTH_MM2) | ((classes > 0) & (area < largest[classes]))
    for _ in range(_HOLES_IN_A_ROW):
        shore = _shore(cells, classes, islands)
        shores = np.bincount(piece[shore], cells.areas[shore], len(piece_areas))
        joined = shores > np.minimum(_SHORE_MM2, piece_areas / 2)
        if not joined.any():
            break
        islands &= ~joined[piece]
    return islands


def _pieces(links: np.ndarray, classes: np.ndarray) -> np.ndarray:
    count, k = links.shape
    within_class = np.where(classes[links] == classes[:, None], links, np.arange(count)[:, None]).ravel()
    graph = sparse.csr_array((np.ones(count * k), within_class, np.arange(count + 1) * k), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def _shore(cells: _Cells, classes: np.ndarray, islands: np.ndarray) -> np.ndarray:
    """The cells of `islands` that have the mainland of their class near by, and no other class in between."""
    lost, mainland = np.flatnonzero(islands), np.flatnonzero(~islands)
    apart = cells.centers.copy()
    apart[:, 0] += classes * _CLASS_OFFSET_MM  # One search then stays within each class.
    nearest = _nearest(apart.take(lost, 0), apart.take(mainland, 0))[:, 0]
    lost, across = lost[nearest >= 0], mainland[nearest[nearest >= 0]]
    between = _nearest((cells.centers[lost] + cells.centers[across]) / 2, cells.centers)[:, 0]
    return lost[classes[between] == classes[lost]]


def _nearest(queries: np.ndarray, points: np.ndarray, k: int = 1) -> np.ndarray:
    """Each query's `k` nearest points, (Q, k), with -1 for those farther than any hole is wide."""
    clouds = torch.from_numpy(queries)[None], torch.from_numpy(points)[None]
    return toothops.ball_query(*clouds, _WIDEST_HOLE_MM, k, order="nearest").index[0].numpy()
