from dataclasses import astuple

import numpy as np
import pytest
from scipy.spatial import KDTree

from toothops import fdi, metrics


def test_scores_worked_by_hand():
    truth = [11, 11, 11, 11, 12, 12, 0, 0, 0, -1]
    predicted = [11, 11, 11, 0, 12, 12, 12, 18, 0, 11]
    assert metrics.tooth_iou(predicted, truth) == pytest.approx((3 / 4 + 2 / 3) / 2)
    assert metrics.dice(predicted, truth) == pytest.approx((6 / 7 + 4 / 5) / 2)
    assert metrics.accuracy(predicted, truth) == pytest.approx(6 / 9)


@pytest.mark.parametrize("predicted", [[0, 0, 0], [-1, -1, -1], fdi.mirror([0, 11, 16])])
def test_gingiva_and_wrong_numbers_earn_nothing(predicted):
    assert metrics.tooth_iou(predicted, [0, 11, 16]) == 0


def test_boundary_iou_matches_a_kd_tree():
    rng = np.random.default_rng(0)
    points = rng.uniform(size=(800, 3))
    truth, predicted = np.where(points[:, 0] < 0.5, 11, 0), np.where(points[:, 0] < 0.57, 11, 0)
    truth[:100] = fdi.UNKNOWN
    neighbours = KDTree(points[100:]).query(points[100:], 11)[1]
    found, actual = (np.ptp(labels[100:][neighbours], axis=1) > 0 for labels in (predicted, truth))
    expected = (found & actual).sum() / (found | actual).sum()
    assert 0.2 < expected < 0.8
    assert metrics.boundary_iou(predicted, truth, points) == pytest.approx(expected)


def test_a_perfect_prediction_on_fewer_points_than_neighbours():
    assert metrics.score([11, 11, 11], [11, 11, 11], np.eye(3)) == metrics.Scores(1, 1, 1, 1)


@pytest.mark.parametrize(
    ("predicted", "truth", "cause"),
    [([11], [11, 0], "one length"), ([11], [0], "no tooth"), ([11], [-1], "no known"), ([3], [11], "label 3")],
)
def test_what_cannot_be_scored_is_refused(predicted, truth, cause):
    with pytest.raises(ValueError, match=cause):
        metrics.tooth_iou(predicted, truth)


def test_instances_pair_one_to_one_whatever_their_ids():
    truth = [11, 11, 11, 12, 12, 13, 0, 0, -1]
    merged = [7, 7, 7, 7, 7, 0, 10**12, 7, 7]
    assert metrics.instance_iou(merged, truth) == pytest.approx((3 / 6) / 3)
    assert metrics.instance_iou([3, 3, 3, 1, 1, 2, 0, 0, 2], truth) == 1
    assert metrics.instance_iou([0] * 9, truth) == 0


def test_centroids_pair_one_to_one_within_the_radius():
    truth = [[0, 0, 0], [3, 0, 0], [20, 0, 0]]
    predicted = [[1, 0, 0], [-2, 0, 0], [-2, 0, 0], [24, 0, 0]]  # The nearest pair is not part of the best pairing.
    assert astuple(metrics.centroid_scores(predicted, truth)) == pytest.approx((2 / 4, 2 / 3, (9 / 4 + 7 / 3) / 2))
    assert metrics.centroid_scores(predicted, truth, radius=4).recall == 1
    assert metrics.centroid_scores([], truth) == metrics.CentroidScores(0, 0, np.inf)


def test_challenge_scores_worked_by_hand():
    # Two teeth of two vertices, each of size 0.1 * sqrt(2) along every axis, and two vertices of gingiva.
    vertices, truth = np.outer([-0.1, 0.1, 0.9, 1.1, 0.3, 5], [1, 1, 1]), [11, 11, 12, 12, 0, 0]
    size, unpaired = 0.1 * 2**0.5, 5 * 0.1 * 6**0.5

    def scores(predicted, instances=None):
        result = metrics.challenge_scores(predicted, truth, vertices, instances)
        assert result.challenge_score == pytest.approx(np.mean(astuple(result)[:3]))
        return pytest.approx(astuple(result)[:3])

    assert scores(truth) == (1, 1, 1)
    assert scores([11, 11, 13, 13, 0, 0]) == (1, 1, 1 / 2)
    assert scores([11, 11, 12, 12, 11, 0]) == (np.exp(-(3**0.5) * 0.1 / size / 2), 5 / 6, 1 / 2)
    assert scores([11, 11, 11, 11, 0, 0], [4, 4, 9, 9, 0, 0]) == (1, 1, 1 / 2)
    assert scores([11, 11, 12, 13, 0, 0], [4, 4, 9, 9, 0, 0]) == (np.exp(-unpaired / 2), 4 / 6, 1)
    assert scores([0] * 6) == (np.exp(-unpaired), 2 / 6, 0)


@pytest.mark.parametrize(
    ("function", "arguments", "cause"),
    [
        (metrics.instance_iou, ([1.5], [11]), "whole numbers"),
        (metrics.instance_iou, ([1], [0]), "no tooth"),
        (metrics.centroid_scores, ([[0, 0, 0]], []), "no tooth"),
        (metrics.centroid_scores, ([[0, 0, np.nan]], [[0, 0, 0]]), "predicted must be finite"),
        (metrics.challenge_scores, ([11], [11], [[0, 0, 0]], [1, 1]), "one length"),
    ],
)
def test_bad_instances_and_centroids_are_refused(function, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        function(*arguments)
