"""Settling a scan's units, pose and jaw: geometry proposes, and the network's confidence chooses."""

from dataclasses import dataclass

import numpy as np
import torch

from python_models.pipeline.clouds import Region
from python_models.pipeline.instances import SMALLEST_TOOTH_MM2
from python_models.pipeline.model import Model
from python_models.pipeline.pose import Pose, estimate_pose
from python_models.pipeline.predict import TEETH_PER_JAW, cloud_logits
from python_models.pipeline.units import MILLIMETRES, plausible_units
from toothops import fdi
from toothops.mesh import Mesh

SURE = 0.85

_TURNS = range(30, 360, 30)


class NotAJawError(ValueError):
    """The mesh is valid but shows no teeth. The message is a sentence for the user."""


@dataclass(frozen=True)
class Placement:
    """A pose and what the network sees in it. `confidence` is its mean top probability on teeth."""

    pose: Pose
    units: str
    jaw: fdi.Jaw
    jaw_confidence: float
    confidence: float
    whole_arch: bool


def locate(mesh: Mesh, model: Model, units: str | None = None) -> Placement:
    """Raises NotAJawError. Units other than millimetres are assumed only if they give a clear, whole arch."""
    unit = plausible_units(mesh, units)
    advice = f"If it is a scan whose coordinates are not in {units or 'mm'}, name its units with --units."
    if unit is None:
        raise NotAJawError(f"No teeth were found: this is not the size of a jaw. {advice}")
    sides = []
    for flipped in (False, True):  # Tall gums or cheeks can put the bulk of a scan above its crowns.
        if pose := estimate_pose(mesh, MILLIMETRES[unit], flipped=flipped):
            sides.append(side := _judge(mesh, model, pose, unit))
            if side.whole_arch and side.confidence >= SURE:
                return side
    if not sides:
        raise NotAJawError(f"No teeth were found: nothing here is shaped like crowns. {advice}")
    if unit != (units or "mm"):
        raise NotAJawError(f"No teeth were found: this is not the size of a jaw. {advice}")
    best = next((side for side in sides if side.whole_arch), sides[0])
    # Part of an arch says little about where the front is.
    turned = (_judge(mesh, model, best.pose.turned(degrees), unit) for degrees in _TURNS)
    return max([best, *turned], key=lambda placement: placement.confidence)


def is_whole_arch(teeth: np.ndarray) -> bool:
    """Whether these FDI numbers reach the premolars on both sides, and are enough to count along."""
    return len(teeth) >= 8 and len(np.unique(teeth[teeth % 10 >= 4] // 10)) == 2


def _judge(mesh: Mesh, model: Model, pose: Pose, units: str) -> Placement:
    region = Region(pose.apply(mesh), model.config)
    probabilities = cloud_logits(model.network, region.sample(np.random.default_rng(0)).features, None).softmax(1)
    by_jaw = probabilities[:, 1:].unflatten(1, (len(fdi.JAWS), TEETH_PER_JAW))
    jaw_shares = by_jaw.sum((0, 2)) / by_jaw.sum().clamp_min(1e-12)
    top, classes = torch.cat([probabilities[:, :1], by_jaw.sum(1)], 1).max(1)
    areas = torch.bincount(classes) * region.area / len(classes)
    teeth = fdi.from_class(np.flatnonzero(areas[1:].numpy() >= SMALLEST_TOOTH_MM2) + 1)
    confidence = float(top[classes > 0].mean()) if len(teeth) else 0.0
    jaw = fdi.JAWS[int(jaw_shares.argmax())]
    return Placement(pose, units, jaw, float(jaw_shares.max()), confidence, is_whole_arch(teeth))
