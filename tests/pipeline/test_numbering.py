import numpy as np
import pytest

from python_models.pipeline.numbering import number_teeth, tooth_widths

WIDTHS = tooth_widths("upper")
CENTROIDS = np.outer(WIDTHS.cumsum() - WIDTHS / 2, [1, 0, 0])
SURE = 0.98 * np.eye(16) + 0.02 / 16


def numbered(teeth, probabilities=SURE, centroids=CENTROIDS):
    return number_teeth(probabilities[teeth], centroids[teeth], np.ones(len(teeth)), "upper").tolist()


@pytest.mark.parametrize("seed", range(8))
def test_any_teeth_in_any_order_keep_their_places(seed):
    teeth = np.random.default_rng(seed).permutation(16)[: 16 - 2 * seed].tolist()
    assert numbered(teeth) == teeth


def test_a_number_that_two_teeth_claim_goes_to_one():
    probabilities = SURE.copy()
    probabilities[4] = SURE[3]
    assert numbered(list(range(1, 15)), probabilities) == list(range(1, 15))


def test_teeth_are_not_renumbered_across_a_gap():
    probabilities = SURE.copy()
    probabilities[1] = 0.3 * SURE[1] + 0.7 * SURE[2]
    teeth = [1, *range(3, 15)]
    assert numbered(teeth, probabilities) == teeth


def test_a_closed_extraction_gap_stays_a_gap():
    centroids = CENTROIDS.copy()
    centroids[:4, 0] += WIDTHS[4]
    teeth = [1, 2, 3, *range(5, 15)]
    assert numbered(teeth, centroids=centroids) == teeth


def test_a_seventeenth_tooth_gets_no_number():
    places = numbered([*range(16), 7])
    assert sorted(places) == list(range(-1, 16))
    assert places[:7] + places[8:16] == [*range(7), *range(8, 16)]


def test_a_doubtful_fragment_shifts_no_number():
    teeth, sureness = [*range(1, 15), 3], np.array([*np.ones(14), 0.1])
    assert number_teeth(SURE[teeth], CENTROIDS[teeth], sureness, "upper").tolist() == [*range(1, 15), -1]


def test_no_teeth():
    assert numbered([]) == []
