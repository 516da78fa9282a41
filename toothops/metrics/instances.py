"""Scores that ignore tooth numbers: were the teeth found, and told apart?"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from toothops.metrics.arguments import checked_instances, checked_points, known_items, require_teeth

MATCH_RADIUS_MM = 2.5  # Half the width of a lower incisor, the narrowest tooth.


@dataclass(frozen=True)
class CentroidScores:
    """Without a predicted centroid, `precision` is 0 and `chamfer_mm` is infinite."""

    precision: float
    recall: float
    chamfer_mm: float


def instance_iou(predicted: ArrayLike, truth: ArrayLike) -> float:
    """The mean IoU over the true teeth, each paired with at most one predicted instance so that the mean is highest.

    In both arrays 0 is gingiva and each positive number is one tooth, so FDI labels serve too.
    """
    predicted, truth = checked_instances(predicted), checked_instances(truth)
    known = known_items(truth, predicted)
    (teeth, rows), (found, columns) = _ranked(truth[known]), _ranked(predicted[known])
    require_teeth(len(teeth[teeth > 0]))
    shared = np.bincount(rows * len(found) + columns, minlength=len(teeth) * len(found)).reshape(len(teeth), -1)
    ious = (shared / (shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared))[teeth > 0][:, found > 0]
    return float(ious[linear_sum_assignment(ious, maximize=True)].sum() / len(ious))


def instance_centroids(instances: ArrayLike, points: ArrayLike) -> NDArray[np.float64]:
    """The mean of the `points` (N, 3) of each positive id, in ascending order of id, (T, 3)."""
    instances = checked_instances(instances)
    positions = checked_points(points, count=len(instances))[instances > 0]
    _, owners = _ranked(instances[instances > 0])
    sizes = np.bincount(owners)
    return np.stack([np.bincount(owners, axis) / sizes for axis in positions.T], axis=1)


def centroid_scores(predicted: ArrayLike, truth: ArrayLike, radius: float = MATCH_RADIUS_MM) -> CentroidScores:
    """Score centroids (P, 3) against the true ones (T, 3), all in millimetres.

    Precision and recall count the most one-to-one pairs that lie within `radius`. The Chamfer distance is the mean
    distance, not squared, to the nearest centroid of the other set, averaged over the two directions.
    """
    distances = cdist(checked_points(predicted, "predicted"), checked_points(truth, "truth"))
    found, actual = distances.shape
    require_teeth(actual)
    if not radius > 0:
        raise ValueError(f"radius must be positive, got {radius}")
    if found == 0:
        return CentroidScores(0.0, 0.0, math.inf)
    near = distances <= radius
    pairs = int(near[linear_sum_assignment(near, maximize=True)].sum())
    chamfer = (distances.min(axis=0).mean() + distances.min(axis=1).mean()) / 2
    return CentroidScores(pairs / found, pairs / actual, float(chamfer))


def _ranked(ids: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The distinct ids, and each item's place among them. With so few ids, this beats `return_inverse` severalfold."""
    distinct = np.unique(ids)
    return distinct, distinct.searchsorted(ids)
