"""Upper or lower? The network can take a filled-in tongue space for a palate, so the front teeth's size votes too."""

import numpy as np

from toothops import fdi

_FRONT = (13, 12, 11, 21, 22, 23)
# From canine to canine, neighbours lie 7.8 ± 0.4 mm apart in the upper training jaws, and 5.7 ± 0.3 in the lower.
_DIVIDING_MM = 6.7
_LOGITS_PER_MM = 6.0
_MOST_LOGIT = 3.0  # of the network's opinion


def likeliest_jaw(upper_probability: float, centroids: dict[int, np.ndarray]) -> tuple[fdi.Jaw, float]:
    """The jaw and its probability, from the network's opinion and the teeth, numbered as if they were upper ones."""
    with np.errstate(divide="ignore"):
        odds = np.clip(np.log(upper_probability) - np.log1p(-upper_probability), -_MOST_LOGIT, _MOST_LOGIT)
    if centroids.keys() >= set(_FRONT):  # Beside a gap, the spacing is not that of teeth.
        spacings = np.linalg.norm(np.diff([centroids[tooth] for tooth in _FRONT], axis=0), axis=1)
        odds += _LOGITS_PER_MM * (np.median(spacings) - _DIVIDING_MM)
    return "upper" if odds > 0 else "lower", float(1 / (1 + np.exp(-abs(odds))))
