"""Scores of one scan's predicted FDI labels against the truth, each from 0 to 1.

Labels are per face or per vertex, and every item counts equally. Items whose true label is -1 are ignored.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

import toothops
from toothops import fdi

BOUNDARY_NEIGHBOURS = 10


@dataclass(frozen=True)
class Scores:
    """All four scores of one scan."""

    tooth_iou: float
    dice: float
    accuracy: float
    boundary_iou: float


def score(predicted: ArrayLike, truth: ArrayLike, points: ArrayLike) -> Scores:
    """All scores; `points` (N, 3) are the labelled vertices or face centres."""
    return Scores(
        tooth_iou(predicted, truth),
        dice(predicted, truth),
        accuracy(predicted, truth),
        boundary_iou(predicted, truth, points),
    )


def tooth_iou(predicted: ArrayLike, truth: ArrayLike) -> float:
    """The mean IoU over the teeth in the truth. A tooth counts only under its right number; gingiva is no tooth."""
    shared, total = _tooth_overlaps(predicted, truth)
    return float(np.mean(shared / (total - shared)))


def dice(predicted: ArrayLike, truth: ArrayLike) -> float:
    """The mean Dice coefficient over the same teeth as `tooth_iou`."""
    shared, total = _tooth_overlaps(predicted, truth)
    return float(np.mean(2 * shared / total))


def accuracy(predicted: ArrayLike, truth: ArrayLike) -> float:
    """The share of items with the right label, gingiva included."""
    predicted, truth, _ = _known(predicted, truth)
    return float(np.mean(predicted == truth))


def boundary_iou(predicted: ArrayLike, truth: ArrayLike, points: ArrayLike) -> float:
    """The IoU of the two sets of points that have another label among their 10 nearest; 1 if both are empty."""
    predicted, truth, known = _known(predicted, truth)
    positions = np.asarray(points, dtype=np.float64)
    if positions.shape != (len(known), 3) or not np.isfinite(positions).all():
        raise ValueError(f"points must be finite and of shape ({len(known)}, 3), got {positions.shape}")
    cloud = torch.from_numpy(positions[known])[None]
    index = toothops.knn_graph(cloud, BOUNDARY_NEIGHBOURS, include_self=False).index[0].numpy()
    found, actual = (((labels[index] != labels[:, None]) & (index >= 0)).any(axis=1) for labels in (predicted, truth))
    either = np.count_nonzero(found | actual)
    return float(np.count_nonzero(found & actual) / either) if either else 1.0


def _known(predicted: ArrayLike, truth: ArrayLike) -> tuple[fdi.Labels, fdi.Labels, NDArray[np.bool_]]:
    """Both label arrays where the truth is known, and that mask."""
    predicted, truth = fdi.checked(predicted), fdi.checked(truth)
    if predicted.shape != truth.shape or truth.ndim != 1:
        raise ValueError(f"expected two flat label arrays of one length, got {predicted.shape} and {truth.shape}")
    known = truth != fdi.UNKNOWN
    if not known.any():
        raise ValueError("the truth holds no known label")
    return predicted[known], truth[known], known


def _tooth_overlaps(predicted: ArrayLike, truth: ArrayLike) -> tuple[NDArray, NDArray]:
    """For each true tooth, the size of the intersection and the sum of both sizes."""
    predicted, truth, _ = _known(predicted, truth)
    teeth = np.unique(truth[truth > fdi.GINGIVA])
    if len(teeth) == 0:
        raise ValueError("the truth holds no tooth")

    def sizes(labels: fdi.Labels) -> NDArray:
        return np.bincount(labels[labels > fdi.GINGIVA], minlength=teeth[-1] + 1)[teeth]

    return sizes(truth[predicted == truth]), sizes(predicted) + sizes(truth)
