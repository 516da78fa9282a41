"""A crown as an implicit surface: roughly the distance to it in millimetres, negative inside."""

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import PchipInterpolator

from toothops.anatomy import PROFILE_DEPTHS, Anatomy
from toothops.synthetic.arch import Tooth
from toothops.synthetic.surface import smooth_max

_CUSP_SLOPE = 0.78
_FISSURE_DEPTH = 2.2


def crown_field(tooth: Tooth, x: NDArray, y: NDArray, z: NDArray) -> NDArray:
    """The field on the grid of the three coordinate axes, (X, Y, Z)."""
    anatomy, form = tooth.anatomy, tooth.anatomy.form
    distal, buccal = (offset[..., None] for offset in plan_offsets(tooth, x[:, None], y[None, :]))
    above = z - tooth.tip[2]
    level = np.clip(-above / anatomy.height, 0, PROFILE_DEPTHS[-1])
    width, front, back = PchipInterpolator(PROFILE_DEPTHS, (form.width, form.buccal, form.lingual), axis=1)(level)

    fossa = form.fossa * np.exp(-((distal / (0.28 * anatomy.width)) ** 2)) * np.exp(-(((level - 0.42) / 0.24) ** 2))
    front, back = front * anatomy.depth / 2, back * anatomy.depth / 2 - fossa
    half_depth = (front + back) / 2
    across = (buccal - (front - back) / 2) / half_depth
    half_width = width * anatomy.width / 2 * (1 + form.lingual_taper * np.minimum(2 * level, 1) * np.tanh(across))
    outline = np.abs(distal / half_width) ** form.squareness + np.abs(across) ** form.squareness
    wall = (outline ** (1 / form.squareness) - 1) * np.sqrt(half_depth * half_width)

    field = smooth_max(wall, above - _biting_surface(anatomy, distal, buccal), 0.9)
    if tooth.defect is not None:
        u, v, w, radius = tooth.defect
        field = smooth_max(field, radius - np.sqrt((distal - u) ** 2 + (buccal - v) ** 2 + (above - w) ** 2), 0.5)
    return smooth_max(field, -above - 1.25 * anatomy.height, 0.9)


def plan_offsets(tooth: Tooth, x: NDArray, y: NDArray) -> tuple[NDArray, NDArray]:
    """How far distal and buccal of the tooth's centre each (x, y) lies."""
    distal, buccal = ((x - tooth.tip[0]) * axis[0] + (y - tooth.tip[1]) * axis[1] for axis in tooth.axes[:2])
    return distal, buccal


def _biting_surface(anatomy: Anatomy, distal: NDArray, buccal: NDArray) -> NDArray:
    """The height of the incisal edge, or of rounded cusps that meet in fissures inside a marginal ridge."""
    half_width, half_depth = anatomy.width / 2, anatomy.depth / 2
    if not anatomy.cusps:
        return -0.5 * (distal / half_width) ** 4
    cones = [
        0.7 - drop - _CUSP_SLOPE * np.sqrt(0.8 * (distal - u * half_width) ** 2 + (buccal - v * half_depth) ** 2 + 0.8)
        for u, v, drop in anatomy.cusps
    ]
    if len(cones) == 1:
        return cones[0]
    ridge = -_FISSURE_DEPTH + 0.9 * np.exp(-(((np.abs(distal) / half_width - 0.78) / 0.22) ** 2))
    return smooth_max(np.max(cones, axis=0), ridge - 0.04 * buccal**2, 0.4)
