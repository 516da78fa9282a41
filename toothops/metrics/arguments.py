"""The checks that all scores share."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from toothops import fdi


def known_items(truth: fdi.Labels, *others: fdi.Labels) -> NDArray[np.bool_]:
    """Where the truth is known. All arrays must be flat and of one length."""
    for other in others:
        if other.shape != truth.shape or truth.ndim != 1:
            raise ValueError(f"expected flat label arrays of one length, got {other.shape} and {truth.shape}")
    known = truth != fdi.UNKNOWN
    if not known.any():
        raise ValueError("the truth holds no known label")
    return known


def require_teeth(count: int) -> None:
    if count == 0:
        raise ValueError("the truth holds no tooth")


def checked_instances(instances: ArrayLike) -> fdi.Labels:
    """Instance ids as int64: 0 is gingiva, -1 unknown, and each other number one tooth."""
    values = np.asarray(instances)
    if values.dtype.kind not in "iuf" or not ((values >= -1) & (values < 2.0**63) & (values == values.round())).all():
        raise ValueError("instances must be whole numbers: positive for teeth, 0 for gingiva, -1 for unknown")
    return values.astype(np.int64)


def checked_points(points: ArrayLike, name: str = "points", count: int | None = None) -> NDArray[np.float64]:
    positions = np.asarray(points, dtype=np.float64)
    if positions.shape == (0,):
        positions = positions.reshape(0, 3)
    if positions.shape[1:] != (3,) or count not in (None, len(positions)) or not np.isfinite(positions).all():
        raise ValueError(f"{name} must be finite and of shape ({count or 'N'}, 3), got {positions.shape}")
    return positions
