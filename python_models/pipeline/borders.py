"""Borders on the full-resolution mesh: minimum cuts move them, within a narrow band, into the grooves.

A labelling costs each face's area times the negative log of its probability, plus each border's length times a price
that falls with concavity. Both are integrals over the surface, so the size of the triangles does not enter.
"""

import numpy as np
import torch

from python_models.pipeline.cleanup import remove_islands
from toothops.mesh import Mesh
from toothops.mesh.adjacency import Adjacency
from toothops.mesh.min_cut import expand
from toothops.mesh.sample import Surface

_BAND_MM = 2.0
_BLUR_MM = 0.15
_FLAT_PRICE = 1.5  # of 1 mm of border on a plane, in mm² times nats
_CREASE_RADIANS = 1.0  # The price falls by a factor of e on a crease of this angle,
_GROOVE_MM = 0.5  # and in a groove of this radius,
_LOWEST_PRICE = 0.005  # but not to nothing: borders would wander.
_LEAST_PROBABILITY = 1e-3
_COST_UNIT = 1e-6


def refine_borders(posed: Mesh, surface: Surface, probabilities: torch.Tensor, *, cut: bool = True) -> np.ndarray:
    """Each face's column of `probabilities` (F, C), where column 0 is gingiva, with islands removed.

    `posed` is in millimetres and wound outwards, and `surface` is its measure. `cut=False` only removes islands.
    """
    classes = probabilities.numpy().argmax(1)
    if cut:
        _move_borders(posed, surface, probabilities.numpy(), classes)
    return remove_islands(surface, probabilities, classes)


def _move_borders(posed: Mesh, surface: Surface, probabilities: np.ndarray, classes: np.ndarray) -> None:
    """Let each class in turn take what it should of the band around it."""
    whole = Adjacency.of(posed)
    bands = whole.bands(surface, classes, probabilities.shape[1], _BAND_MM)
    in_band = np.zeros(len(classes), bool)
    in_band[np.concatenate(bands)] = True
    faces, adjacency = whole.around(in_band)

    areas, before, labels = surface.areas.numpy()[faces], classes[faces], classes[faces]
    centers, normals = surface.centers.numpy().take(faces, 0), surface.normals.numpy().take(faces, 0)
    weights = _whole_units(adjacency.lengths * _prices(adjacency, centers, normals, areas))
    for label, band in enumerate(bands):
        if len(band):
            lost = np.flatnonzero((before == label) & (labels != label))  # It may have to cross these to a groove.
            nodes = np.concatenate([faces.searchsorted(np.sort(band)), lost])
            new, old = (probabilities[faces[nodes], column] + _LEAST_PROBABILITY for column in (label, labels[nodes]))
            expand(adjacency.pairs, weights, labels, label, nodes, _whole_units(areas[nodes] * np.log(new / old)))
    classes[faces] = labels


def _prices(adjacency: Adjacency, centers: np.ndarray, normals: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """A coarse mesh shows a groove as a crease. A dense one spreads it over many edges, each angle lost in noise."""
    crease = adjacency.angles(centers, normals).clip(0) / _CREASE_RADIANS
    groove = adjacency.curvatures(centers, normals * areas[:, None], _BLUR_MM).clip(0) * _GROOVE_MM
    return _LOWEST_PRICE + _FLAT_PRICE * np.exp(-crease - groove)


def _whole_units(costs: np.ndarray) -> np.ndarray:
    """The limit, far above any cost on a tooth, keeps a face with a wild vertex from overflowing the sums."""
    return np.rint(np.nan_to_num(costs.clip(-1e3, 1e3)) / _COST_UNIT).astype(np.int64)
