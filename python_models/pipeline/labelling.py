"""From a posed scan to a number for every face: DArch finds the teeth, and the semantic network knows their numbers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from python_models.pipeline.borders import refine_borders
from python_models.pipeline.clouds import Region
from python_models.pipeline.instances import SMALLEST_TOOTH_MM2, Survey
from python_models.pipeline.model import Model
from python_models.pipeline.numbering import number_teeth
from python_models.pipeline.predict import face_probabilities, jaw_labels, opinions, own_probabilities
from toothops import fdi
from toothops.mesh import Mesh
from toothops.mesh.sample import Surface

_LEAST_TOOTHNESS = 0.25
_WHOLE_TOOTH_MM2 = 60.0
_SEMANTIC_WEIGHT = 0.25
_NUMBER_DOUBT = 0.1
_PASSES = 2


@dataclass(frozen=True)
class Recipe:
    """Which steps run.

    `darch`: teeth are DArch's instances. `path`: they are numbered along the arch, not each by its own majority.
    `joined`: the semantic network adds missed teeth and shares in their outlines. `islands` and `cut`: the clean-up.
    """

    darch: bool = True
    path: bool = True
    joined: bool = True
    islands: bool = True
    cut: bool = True


METHODS = {
    "full": Recipe(),
    "darch": Recipe(joined=False, islands=False, cut=False),
    "semantic": Recipe(darch=False, islands=False, cut=False),
}


@dataclass(frozen=True)
class Labelling:
    """The FDI number of each face, and a confidence for each number that may occur."""

    face_labels: fdi.Labels
    confidences: dict[int, float]


class Teeth(NamedTuple):
    """`probabilities` (F, 1 + T) with gingiva first, the columns' FDI `numbers`, and the teeth's `confidences` (T,)."""

    probabilities: Tensor
    numbers: fdi.Labels
    confidences: Tensor


def label_faces(model: Model, posed: Mesh, surface: Surface, jaw: fdi.Jaw, recipe: Recipe) -> Labelling:
    probabilities, numbers, confidences = find_teeth(model, surface, jaw, recipe)
    if recipe.islands:
        columns = refine_borders(posed, surface, probabilities, cut=recipe.cut)
    else:
        columns = probabilities.numpy().argmax(1)
    return Labelling(numbers[columns], dict(zip(numbers[1:].tolist(), confidences.tolist(), strict=True)))


def find_teeth(model: Model, surface: Surface, jaw: fdi.Jaw, recipe: Recipe) -> Teeth:
    """Before any clean-up. A model without DArch gives the semantic network's own teeth."""
    return (_darch_teeth if recipe.darch and model.darch else _semantic_teeth)(model, surface, jaw, recipe)


def _semantic_teeth(model: Model, surface: Surface, jaw: fdi.Jaw, recipe: Recipe) -> Teeth:
    if recipe.cut:  # It places the borders, so a second opinion on the numbers is worth more than a face level.
        probabilities = face_probabilities(model.network, model.config, surface, jaw, _PASSES)
    else:
        probabilities = own_probabilities(model, surface, jaw)
    top, best = probabilities.max(1)
    sums, areas = (best.bincount(weights, probabilities.shape[1]) for weights in (top * surface.areas, surface.areas))
    return Teeth(probabilities, jaw_labels(jaw), (sums / areas.clamp_min(1e-12))[1:])


def _darch_teeth(model: Model, surface: Surface, jaw: fdi.Jaw, recipe: Recipe) -> Teeth:
    darch = model.required_darch()
    region = Region(surface, darch.config)
    survey = Survey.of(darch, region)
    semantic = _semantic_at(survey, model, surface, jaw)
    masks = _instances(survey, semantic, recipe)
    classes = _classes(survey, masks, semantic, jaw, recipe)
    masks, classes = masks[classes > 0], classes[classes > 0]
    at_points = _joined(masks.T, semantic, classes) if recipe.joined else survey.with_gingiva(masks)
    numbers = jaw_labels(jaw)[[0, *classes.tolist()]]
    return Teeth(region.to_faces(survey.cloud, at_points), numbers, _agreement(masks.T, semantic[:, classes]))


def _semantic_at(survey: Survey, model: Model, surface: Surface, jaw: fdi.Jaw) -> Tensor:
    """(N, 17) at DArch's points."""
    views = opinions(model.network, Region(surface, model.config), jaw, _PASSES)
    return torch.stack([cloud.carry(probabilities, survey.cloud) for cloud, probabilities in views]).mean(0)


def _instances(survey: Survey, semantic: Tensor, recipe: Recipe) -> Tensor:
    if not recipe.joined:
        return survey.instances()
    seen = semantic.T[1:][(semantic[:, 1:] > 0.5).sum(0) * survey.point_area >= SMALLEST_TOOTH_MM2]
    masks = survey.instances(seen)
    return masks[masks @ (1 - semantic[:, 0]) > _LEAST_TOOTHNESS * masks.sum(1)]


def _classes(survey: Survey, masks: Tensor, semantic: Tensor, jaw: fdi.Jaw, recipe: Recipe) -> Tensor:
    """Each mask's column of `semantic`; 0 for one that finds no place."""
    columns = np.searchsorted(jaw_labels(jaw), fdi.arch_order(jaw))
    votes = (masks @ semantic[:, columns]).double().numpy() + 1e-9
    agreed = votes.sum(1)
    sureness = (agreed / masks.sum(1).numpy() * np.minimum(agreed * survey.point_area / _WHOLE_TOOTH_MM2, 1)) ** 2
    votes /= agreed[:, None]
    places = number_teeth(votes, survey.centers(masks).numpy(), sureness, jaw) if recipe.path else votes.argmax(1)
    return torch.from_numpy(np.where(places < 0, 0, columns[places]))


def _joined(masks: Tensor, semantic: Tensor, classes: Tensor) -> Tensor:
    """(N, 1 + T): a weighted mean. Where the semantic one has another number, its belief in a tooth counts."""
    claims = masks * (semantic[:, classes] + _NUMBER_DOUBT)
    shares = claims / (claims.sum(1, keepdim=True) + 1e-4)
    own = masks / masks.sum(1, keepdim=True).clamp_min(1)
    teeth = torch.lerp(own, shares * (1 - semantic[:, :1]), _SEMANTIC_WEIGHT)
    return torch.cat([(1 - teeth.sum(1, keepdim=True)).clamp_min(0), teeth], 1)


def _agreement(masks: Tensor, semantic: Tensor) -> Tensor:
    """(T,): the soft Dice of the two networks' opinions of each tooth."""
    return 2 * (masks * semantic).sum(0) / (masks.square() + semantic.square()).sum(0)
