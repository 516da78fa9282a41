"""Settling a scan's units, pose and jaw: geometry proposes, and the network's confidence chooses."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from python_models.pipeline.clouds import Region
from python_models.pipeline.instances import SMALLEST_TOOTH_MM2
from python_models.pipeline.jaw import likeliest_jaw
from python_models.pipeline.model import Model
from python_models.pipeline.pose import Pose, candidate_poses
from python_models.pipeline.units import MILLIMETRES, plausible_units
from python_models.points import POSITION
from python_models.semantic import TEETH_PER_JAW, jaw_input
from toothops import fdi
from toothops.mesh import Mesh

SURE = 0.85

_TURNS = range(30, 360, 30)
_CLEAR_CROWNS = 0.5
_WHOLE_CROWN_MM2 = 40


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
    tooth_share: float
    whole_arch: bool


def locate(mesh: Mesh, model: Model, units: str | None = None) -> Placement:
    """Raises NotAJawError. Units other than millimetres are assumed only if they give a clear, whole arch."""
    unit = plausible_units(mesh, units)
    advice = f"If it is a scan whose coordinates are not in {units or 'mm'}, name its units with --units."
    wrong_size = f"No teeth were found: this is not the size of a jaw. {advice}"
    if unit is None:
        raise NotAJawError(wrong_size)
    candidates = []
    for pose in candidate_poses(mesh, MILLIMETRES[unit]):
        candidate = _judge(mesh, model, pose, unit)
        if (candidate.whole_arch or pose.horseshoe) and candidate.confidence >= SURE:
            return candidate
        if pose.bent_share >= _CLEAR_CROWNS or candidate.confidence >= SURE:
            candidates.append(candidate)
    if not candidates:
        raise NotAJawError(f"No teeth were found: nothing here is shaped like crowns. {advice}")
    if unit != (units or "mm"):
        raise NotAJawError(wrong_size)
    best = max(candidates, key=partial(_evidence, mesh, model)) if len(candidates) > 1 else candidates[0]
    if best.pose.horseshoe:
        return best
    turned = (_judge(mesh, model, best.pose.turned(degrees), unit) for degrees in _TURNS)
    return max([best, *turned], key=lambda placement: placement.confidence)


def is_whole_arch(teeth: np.ndarray) -> bool:
    """Whether these FDI numbers reach the premolars on both sides, and are enough to count along."""
    return len(teeth) >= 8 and len(np.unique(teeth[teeth % 10 >= 4] // 10)) == 2


@torch.no_grad()
def _evidence(mesh: Mesh, model: Model, placement: Placement) -> float:
    """From underneath the semantic network can be as confident, but it sees less tooth, and the detector few teeth."""
    detections = 0
    if darch := model.darch:
        cloud = Region(placement.pose.apply(mesh), darch.config).sample(np.random.default_rng(0))
        _, proposals = darch.detector(cloud.features[None].to(model.device), darch.config)
        detections = int(proposals.kept().sum())
    return placement.confidence * placement.tooth_share * (1 + detections)


@torch.no_grad()
def _judge(mesh: Mesh, model: Model, pose: Pose, units: str) -> Placement:
    region = Region(pose.apply(mesh), model.config)
    features = region.sample(np.random.default_rng(0)).features
    network = model.locator or model.network
    probabilities = network.run(features[None], jaw_input([None])).logits[0].cpu().softmax(1)
    by_jaw = probabilities[:, 1:].unflatten(1, (len(fdi.JAWS), TEETH_PER_JAW))
    top, classes = torch.cat([probabilities[:, :1], by_jaw.sum(1)], 1).max(1)
    areas = torch.bincount(classes) * region.area / len(classes)
    teeth = fdi.from_class(np.flatnonzero(areas[1:].numpy() >= SMALLEST_TOOTH_MM2) + 1)
    confidence = float(top[classes > 0].mean()) if len(teeth) else 0.0
    tooth_share = 1 - float(probabilities[:, 0].mean())
    whole = np.flatnonzero(areas[1:].numpy() >= _WHOLE_CROWN_MM2) + 1
    centroids = {int(fdi.from_class(each)): features[classes == each, POSITION].mean(0).numpy() for each in whole}
    upper, lower = by_jaw.sum((0, 2)).tolist()
    jaw, jaw_confidence = likeliest_jaw(upper / max(upper + lower, 1e-12), centroids)
    return Placement(pose, units, jaw, jaw_confidence, confidence, tooth_share, is_whole_arch(teeth))
