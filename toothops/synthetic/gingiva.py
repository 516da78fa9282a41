"""The gingiva and palate as a height map over the occlusal plane."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from toothops.fdi import Jaw
from toothops.synthetic.arch import Arch, Tooth
from toothops.synthetic.crown import plan_offsets
from toothops.synthetic.surface import smooth_max

LOWEST = -23.0
"""No part of a jaw lies further below the cusp tips, in millimetres."""
_RETROMOLAR = 8.0


@dataclass(frozen=True, eq=False)
class Gingiva:
    """Maps (X, Y): the surface's `height`, and the ragged `cut` below which the scanner saw nothing."""

    height: NDArray
    cut: NDArray


def shape_gingiva(
    rng: np.random.Generator, jaw: Jaw, arch: Arch, teeth: list[Tooth], x: NDArray, y: NDArray
) -> Gingiva:
    """A ridge whose crest forms the papillae and whose flanks meet each crown lower down: the scalloped margin."""
    spacing = x[1] - x[0]
    plane = np.stack(np.meshgrid(x, y, indexing="ij"), axis=-1)
    nearest = KDTree(arch.points).query(plane)[1]
    arc = arch.arcs[nearest]
    outward = ((plane - arch.points[nearest]) * arch.outward[nearest]).sum(axis=-1)

    def along(values: list[float]) -> NDArray:
        """One value per tooth, spread smoothly over the plane."""
        return gaussian_filter(np.interp(arc, [tooth.arc for tooth in teeth], values), 1.5 / spacing)

    def noise(*millimetres: float) -> NDArray:
        """Unit noise with features of the given size along x and y."""
        rough = gaussian_filter(rng.normal(size=arc.shape), np.array(millimetres) / spacing, mode="wrap")
        return rough / rough.std()

    margin = along([tooth.anatomy.height - tooth.tip[2] for tooth in teeth]) + 0.3
    crest = along(
        [tooth.anatomy.height * 0.9 if tooth.missing else 2.0 + 0.3 * tooth.anatomy.height for tooth in teeth]
    )
    neck = along([tooth.anatomy.depth / 2 for tooth in teeth])
    frontness = gaussian_filter(np.exp(-((arc / 24) ** 2)), 2 / spacing)
    beyond = np.maximum(np.abs(outward) - neck, 0)
    past_end = np.maximum(np.maximum(teeth[0].arc - arc, arc - teeth[-1].arc) - 3, 0)

    flank = (0.9 + 1.3 * frontness) * beyond + 0.55 * beyond**2
    if jaw == "upper":
        palate = rng.uniform(10, 13) * (1 - np.exp(-((beyond / (6 + 5 * frontness)) ** 1.35)))
        rugae = 0.35 * noise(2.5, 0.6) * np.exp(-(((plane[..., 1] - 15) / 6) ** 2)) * np.tanh(beyond / 4)
        lingual = palate - rugae
    else:
        lingual = (1.2 - 0.1 * frontness) * beyond + (0.4 - 0.36 * frontness) * beyond**2
    ridge = crest + (margin - crest) * np.minimum(np.abs(outward) / neck, 1) ** 1.8
    height = -ridge - np.where(outward > 0, flank, lingual)
    height += 0.3 * past_end if jaw == "lower" else -0.1 * past_end**2
    for tooth in teeth:
        if not tooth.missing:
            height = smooth_max(height, _collar(tooth, plane), 1.0)
    height = gaussian_filter(np.maximum(height, 2 * LOWEST), 0.35 / spacing) + 0.14 * noise(1.5, 1.5)

    ragged = noise(2.5, 2.5) + 0.35 * noise(0.7, 0.7)
    cut = np.maximum(-margin - rng.uniform(6.5, 8.5) + ragged, LOWEST + 2)
    if jaw == "upper":
        palate_end = teeth[0].tip[1] - rng.uniform(-3, 6)
        cut[(outward < 0) & (plane[..., 1] + 1.2 * ragged < palate_end)] = LOWEST
    cut[past_end + ragged > _RETROMOLAR] = np.inf
    return Gingiva(height, cut)


def _collar(tooth: Tooth, plane: NDArray) -> NDArray:
    """The mound over a root, which also carries a tooth that stands off the ridge."""
    distal, buccal = plan_offsets(tooth, plane[..., 0], plane[..., 1])
    anatomy = tooth.anatomy
    distance = np.maximum(np.hypot(distal / anatomy.width, buccal / anatomy.depth) - 0.5, 0) * anatomy.depth
    return tooth.tip[2] - anatomy.height - 0.3 - 0.6 * distance - 0.9 * distance**2
