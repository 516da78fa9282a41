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

_BAND_MM = 1.5
_BLUR_MM = 0.3
_FLAT_PRICE = 0.3  # of 1 mm of border on a plane, in mm² times nats
_GROOVE_MM = 1.0  # The price falls by a factor of e in a groove of this radius.
_PRICE_RANGE = (0.05, 2.0)  # in units of the flat price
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

    areas, labels = surface.areas.numpy()[faces], classes[faces]
    centers, normals = surface.centers.numpy().take(faces, 0), surface.normals.numpy().take(faces, 0)
    concavity = adjacency.concavity(centers, normals * areas[:, None], _BLUR_MM)
    weights = _whole_units(adjacency.lengths * _price(concavity))
    for label, band in enumerate(bands):
        if len(band):
            nodes = faces.searchsorted(np.sort(band))
            new, old = (probabilities[faces[nodes], column] + _LEAST_PROBABILITY for column in (label, labels[nodes]))
            expand(adjacency.pairs, weights, labels, label, nodes, _whole_units(areas[nodes] * np.log(new / old)))
    classes[faces] = labels


def _price(concavity: np.ndarray) -> np.ndarray:
    lowest, highest = _PRICE_RANGE
    return _FLAT_PRICE * (lowest + np.exp(np.minimum(-_GROOVE_MM * concavity, np.log(highest))))


def _whole_units(costs: np.ndarray) -> np.ndarray:
    """The limit, far above any cost on a tooth, keeps a face with a wild vertex from overflowing the sums."""
    return np.rint(np.clip(costs, -1e3, 1e3) / _COST_UNIT).astype(np.int64)
