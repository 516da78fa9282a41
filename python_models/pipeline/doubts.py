"""Why a person should look at a result, in plain sentences."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from python_models.pipeline.locate import SURE, Placement, is_whole_arch
from python_models.pipeline.numbering import tooth_widths
from python_models.pipeline.result import Tooth
from toothops import fdi

DOUBTFUL_TOOTH = 0.85
_MOLAR_MM2 = 90  # Less is a molar cut off by the edge of the scan.


def assumptions(placement: Placement, jaw: fdi.Jaw | None, units: str | None) -> Iterator[str]:
    if units is None and placement.units != "mm":
        yield f"From its size, the scan's units were taken to be {placement.units}; --units sets them."
    if jaw is None:
        yield f"The jaw was not named and was inferred from the shape to be the {placement.jaw}; --jaw sets it."
    elif jaw != placement.jaw and placement.whole_arch and placement.jaw_confidence >= SURE:
        yield f"The scan is named and numbered as the {jaw} jaw, but is shaped like the {placement.jaw} jaw."


def doubts(teeth: Sequence[Tooth], areas: np.ndarray, jaw: fdi.Jaw, millimetres: float) -> Iterator[str]:
    """`areas` are in mm², by FDI number. The centroids' unit is `millimetres` long."""
    sides_with_molars = {tooth.fdi // 10 for tooth in teeth if tooth.fdi % 10 >= 6 and areas[tooth.fdi] > _MOLAR_MM2}
    if not teeth:
        yield "No teeth were found."
    elif len(sides_with_molars) < 2 or not is_whole_arch(np.array([tooth.fdi for tooth in teeth])):
        yield "Only part of an arch was found, so the tooth numbers are unsure."
    else:
        if doubtful := [str(tooth.fdi) for tooth in teeth if tooth.confidence < DOUBTFUL_TOOTH]:
            yield f"The number or outline of these teeth is unsure: {', '.join(doubtful)}."
        if closed := ", ".join(map(str, _missing_without_gap(teeth, jaw, millimetres))):
            yield f"These teeth seem to be missing with no gap, so their neighbours' numbers are unsure: {closed}."


def _missing_without_gap(teeth: Sequence[Tooth], jaw: fdi.Jaw, millimetres: float) -> Iterator[int]:
    order, widths = fdi.arch_order(jaw).tolist(), tooth_widths(jaw)
    centroids = {order.index(tooth.fdi): np.multiply(tooth.centroid, millimetres) for tooth in teeth}
    for before, after in pairwise(sorted(centroids)):
        room = np.linalg.norm(centroids[after] - centroids[before]) - (widths[before] + widths[after]) / 2
        if room < widths[before + 1 : after].sum() / 2:
            yield from order[before + 1 : after]
