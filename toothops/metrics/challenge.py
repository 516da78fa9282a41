"""The scores of the 3DTeethSeg'22 challenge, as its scoring program computes them, which is not as its README says."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from toothops import fdi
from toothops.metrics.arguments import checked_instances, checked_points, known_items, require_teeth
from toothops.metrics.instances import instance_centroids

_UNPAIRED_SIZES = 5
_IDENTIFIED_WITHIN = 0.5


@dataclass(frozen=True)
class ChallengeScores:
    """Localisation as exp(-TLA), segmentation, identification, and the mean of the three. Higher is better."""

    tla: float
    tsa: float
    tir: float
    challenge_score: float


def challenge_scores(
    predicted: ArrayLike,
    truth: ArrayLike,
    vertices: ArrayLike,
    predicted_instances: ArrayLike | None = None,
    true_instances: ArrayLike | None = None,
) -> ChallengeScores:
    """Score FDI labels per vertex; `vertices` are in millimetres. Without instances, each number is one tooth."""
    predicted, truth = fdi.checked(predicted), fdi.checked(truth)
    found = predicted if predicted_instances is None else checked_instances(predicted_instances)
    actual = truth if true_instances is None else checked_instances(true_instances)
    known = known_items(truth, predicted, found, actual)
    points = checked_points(vertices, "vertices", len(known))[known]
    found, found_numbers = _instances_of_one_number(found[known], predicted[known])
    actual, true_numbers = _instances_of_one_number(actual[known], truth[known])
    require_teeth(len(true_numbers))

    centres, true_centres = instance_centroids(found, points), instance_centroids(actual, points)
    deviations = (points[actual == place + 1] - centre for place, centre in enumerate(true_centres))
    sizes = np.array([np.linalg.norm(tooth, axis=0) for tooth in deviations])
    rows, columns = linear_sum_assignment(cdist(true_centres, centres))
    errors = _UNPAIRED_SIZES * np.linalg.norm(sizes, axis=1)
    # The floor gives a flat tooth an answer; real sizes are tens of millimetres.
    errors[rows] = np.linalg.norm((centres[columns] - true_centres[rows]) / np.maximum(sizes[rows], 1e-6), axis=1)
    identified = (errors[rows] < _IDENTIFIED_WITHIN) & (true_numbers[rows] == found_numbers[columns])

    tla, tsa = float(np.exp(-errors.mean())), float(np.mean((found > 0) == (actual > 0)))
    tir = float(identified.mean()) if len(rows) else 0.0
    return ChallengeScores(tla, tsa, tir, (tla + tsa + tir) / 3)


def _instances_of_one_number(instances: fdi.Labels, labels: fdi.Labels) -> tuple[fdi.Labels, fdi.Labels]:
    """The instances renumbered from 1, and the FDI number of each. One of mixed numbers becomes gingiva."""
    ids, first, owners = np.unique(instances, return_index=True, return_inverse=True)
    numbers = labels[first]
    kept = ids > 0
    kept[owners[labels != numbers[owners]]] = False
    return np.where(kept, np.cumsum(kept), 0)[owners], numbers[kept]
