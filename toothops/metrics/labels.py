"""Scores of FDI labels: a tooth counts only under its right number."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

import toothops
from toothops import fdi
from toothops.metrics.arguments import checked_points, known_items, require_teeth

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
    cloud = torch.from_numpy(checked_points(points, count=len(known))[known])[None]
    index = toothops.knn_graph(cloud, BOUNDARY_NEIGHBOURS, include_self=False).index[0].numpy()
    found, actual = (((labels[index] != labels[:, None]) & (index >= 0)).any(axis=1) for labels in (predicted, truth))
    either = np.count_nonzero(found | actual)
    return float(np.count_nonzero(found & actual) / either) if either else 1.0


def _known(predicted: ArrayLike, truth: ArrayLike) -> tuple[fdi.Labels, fdi.Labels, NDArray[np.bool_]]:
    """Both label arrays where the truth is known, and that mask."""
    predicted, truth = fdi.checked(predicted), fdi.checked(truth)
    known = known_items(truth, predicted)
    return predicted[known], truth[known], known


def _tooth_overlaps(predicted: ArrayLike, truth: ArrayLike) -> tuple[NDArray, NDArray]:
    """For each true tooth, the size of the intersection and the sum of both sizes."""
    predicted, truth, _ = _known(predicted, truth)
    teeth = np.unique(truth[truth > fdi.GINGIVA])
    require_teeth(len(teeth))

    def sizes(labels: fdi.Labels) -> NDArray:
        return np.bincount(labels[labels > fdi.GINGIVA], minlength=teeth[-1] + 1)[teeth]

    return sizes(truth[predicted == truth]), sizes(predicted) + sizes(truth)
