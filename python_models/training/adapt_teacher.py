"""The labels that adaptation learns from: the whole pipeline's, made surer than `segment` has time for."""

import numpy as np
import torch

from python_models.pipeline.borders import refine_borders
from python_models.pipeline.labelling import Recipe, find_teeth
from python_models.pipeline.model import Model
from python_models.pipeline.predict import jaw_labels
from python_models.training.augment import jitter
from toothops import fdi
from toothops.mesh import Mesh
from toothops.mesh.sample import Surface

_VIEWS = 5


def teacher_labels(model: Model, posed: Mesh, jaw: fdi.Jaw) -> fdi.Labels:
    """Pools the scan with warped copies of it, which outvote a number that only one view gets wrong."""
    numbers, surface, rng = jaw_labels(jaw), Surface.of(posed), np.random.default_rng(0)
    pooled = torch.zeros(len(posed.faces), len(numbers))
    for view in range(_VIEWS):
        teeth = find_teeth(model, Surface.of(jitter(posed, rng)) if view else surface, jaw, Recipe())
        pooled.index_add_(1, torch.from_numpy(numbers.searchsorted(teeth.numbers)), teeth.probabilities)
    return numbers[refine_borders(posed, surface, pooled.div_(_VIEWS))]
