"""Tooth numbers for instances: the best path along the 16 places of an arch. No number is used twice; gaps stay gaps.

The path takes a tooth, or none, for each place in turn. It is found by a beam search that chooses the teeth's order
too, since in a crowded arch no geometric order is safe.
"""

import numpy as np

from toothops import fdi
from toothops.anatomy import TEETH

_PLACES = 16
_BEAM = 256
_LEAST_PROBABILITY = 1e-3
# For numbering a doubtful and a sure tooth. The first is rather left out than given a number that does not fit.
_REWARDS = (3.0, 14.0)
_SLACK_MM, _SPREAD_MM = 1.5, 1.2
_MOST_SPACING_COST = 7.0
_CLOSED_GAP_COST = 1.0


def tooth_widths(jaw: fdi.Jaw) -> np.ndarray:
    """Typical widths in millimetres, in arch order."""
    return np.array([TEETH[jaw][number % 10 - 1].width for number in fdi.arch_order(jaw)])


def number_teeth(probabilities: np.ndarray, centroids: np.ndarray, sureness: np.ndarray, jaw: fdi.Jaw) -> np.ndarray:
    """Each tooth's place in `fdi.arch_order(jaw)`, or -1.

    `probabilities` (T, 16) are in that order. `sureness` (T,), from 0 to 1, is of its being a whole tooth at all.
    """
    count = len(centroids)
    rewards = np.interp(sureness, (0, 1), _REWARDS)[:, None] + np.log(probabilities + _LEAST_PROBABILITY)
    still_to_gain = np.maximum.accumulate(np.pad(rewards, ((0, 0), (0, 1)))[:, ::-1], axis=1)[:, ::-1]
    distances = np.linalg.norm(centroids[:, None] - centroids, axis=2)
    widths = tooth_widths(jaw)

    places, scores = np.full((1, count), -1), np.zeros(1)
    for place in range(_PLACES if count else 0):
        paths, teeth = np.nonzero(places < 0)
        last_place, last_tooth = places.max(1)[paths], places.argmax(1)[paths]
        steps = np.where(last_place < 0, 0, _step_cost(distances[last_tooth, teeth], last_place, place, widths))
        longer = places[paths]
        longer[np.arange(len(paths)), teeth] = place
        places = np.vstack([places, longer])
        scores = np.concatenate([scores, scores[paths] + rewards[teeth, place] - steps])
        best = np.argsort(-scores - (places < 0) @ still_to_gain[:, place + 1], kind="stable")[:_BEAM]
        places, scores = places[best], scores[best]
    return places[0]


def _step_cost(distances: np.ndarray, before: np.ndarray, place: int, widths: np.ndarray) -> np.ndarray:
    """How unlikely it is that teeth in places `before` and `place`, with none between, lie this far apart."""
    middles = widths.cumsum() - widths / 2
    touching, open_gap = (widths[before] + widths[place]) / 2, middles[place] - middles[before]
    misfit = np.maximum(distances - open_gap, touching - distances) - _SLACK_MM
    closed = np.clip((open_gap - distances) / widths.mean(), 0, None) * (place - before > 1)
    return np.minimum((misfit.clip(0) / _SPREAD_MM) ** 2 / 2, _MOST_SPACING_COST) + _CLOSED_GAP_COST * closed
