"""The network's opinion of a posed scan, as probabilities of one jaw's 17 classes."""

from collections.abc import Iterator
from functools import reduce
from itertools import starmap

import numpy as np
import torch

from python_models.pipeline.clouds import Cloud, Region
from python_models.pipeline.model import Model
from python_models.semantic import TEETH_PER_JAW, SemanticConfig, SemanticNetwork, jaw_input
from toothops import fdi
from toothops.mesh import Mesh
from toothops.mesh.sample import Surface

_MIRRORED = [0, *range(9, 17), *range(1, 9)]


def jaw_labels(jaw: fdi.Jaw) -> fdi.Labels:
    """The FDI numbers of the 17 columns: gingiva, and the jaw's teeth in ascending order."""
    first = 1 + TEETH_PER_JAW * fdi.JAWS.index(jaw)
    return fdi.from_class([0, *range(first, first + TEETH_PER_JAW)])


@torch.no_grad()
def opinions(
    network: SemanticNetwork, region: Region, jaw: fdi.Jaw, passes: int
) -> Iterator[tuple[Cloud, torch.Tensor]]:
    """Fresh samples, each with probabilities (N, 17) in the order of `jaw_labels`. Every second is seen mirrored."""
    named = jaw_input([jaw])
    for index in range(passes):
        cloud = region.sample(np.random.default_rng(index))
        features, order = (region.mirrored(cloud), _MIRRORED) if index % 2 else (cloud.features, slice(None))
        yield cloud, network.run(features[None], named).within(named)[0].softmax(1).cpu()[:, order]


def face_probabilities(
    network: SemanticNetwork, config: SemanticConfig, posed: Mesh | Surface, jaw: fdi.Jaw, passes: int = 1
) -> torch.Tensor:
    """(F, 17): the mean of `passes` opinions."""
    region = Region(posed, config)
    return reduce(torch.Tensor.add_, starmap(region.to_faces, opinions(network, region, jaw, passes))).div_(passes)


@torch.no_grad()
def own_probabilities(model: Model, posed: Mesh | Surface, jaw: fdi.Jaw) -> torch.Tensor:
    """(F, 17): one pass of the network, through its face level if it has one."""
    if model.face_level is None:
        return face_probabilities(model.network, model.config, posed, jaw)
    region, rng, named = Region(posed, model.config), np.random.default_rng(0), jaw_input([jaw])
    cloud, faces = region.sample(rng).features[None].to(model.device), region.sample_faces(rng)
    output = model.network.run(cloud, named)
    inputs = output.features, output.within(named).softmax(-1), faces.features[None].to(model.device)
    probabilities = model.face_level(cloud, *inputs)[0].cpu()
    return region.to_faces(faces, probabilities).index_copy_(0, faces.faces, probabilities)
