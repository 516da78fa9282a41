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
