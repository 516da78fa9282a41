"""MeshSegNet's numbering: 0 is gingiva, and 1 to 14 run along the arch from one second molar to the other."""

import numpy as np
from numpy.typing import NDArray

from toothops import fdi

_LAST = 14


def is_meshsegnet(labels: NDArray) -> bool:
    """Whether the labels fit 0 to 14 and cannot be FDI numbers."""
    return bool(np.isin(labels, np.arange(_LAST + 1)).all() and ((labels >= 1) & (labels <= 10)).any())


def meshsegnet_to_fdi(labels: NDArray, positions: NDArray, jaw: fdi.Jaw | None) -> fdi.Labels:
    """Convert to FDI. The file does not say on which side the count starts, so the labelled shape decides."""
    if jaw is None:
        raise ValueError("labels 0 to 14 do not tell the jaw; put 'upper' or 'lower' in the file's name")
    present = np.unique(labels[labels > 0])
    if present[0] > 4 or present[-1] < 11 or len(present) < 3 or labels.min() > 0:
        raise ValueError("labels 0 to 14 tell left from right only with gingiva and both sides of the arch; use FDI")
    centres = np.stack([positions[labels == label].mean(axis=0) for label in present])
    occlusal = centres.mean(axis=0) - positions[labels == 0].mean(axis=0)
    centres -= centres.mean(axis=0)
    # Seen from above the head, an arch runs anticlockwise from the patient's right to the left.
    turning_axis = np.cross(centres, np.roll(centres, -1, axis=0)).sum(axis=0)
    starts_right = (turning_axis @ occlusal > 0) == (jaw == "lower")
    teeth = fdi.arch_order(jaw)[1:-1]
    return np.concatenate([[fdi.GINGIVA], teeth if starts_right else teeth[::-1]])[labels.astype(np.int64)]
