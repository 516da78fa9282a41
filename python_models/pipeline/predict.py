"""The network's opinion of a posed scan, as probabilities of one jaw's 17 classes."""

from collections.abc import Iterator
from functools import reduce
from itertools import starmap

import numpy as np
import torch

from python_models.pipeline.clouds import Cloud, Region
from python_models.semantic import SemanticConfig, SemanticNetwork, jaw_input
from toothops import fdi
from toothops.mesh import Mesh
from toothops.mesh.sample import Surface

TEETH_PER_JAW = 16
_MIRRORED = [0, *range(9, 17), *range(1, 9)]


def jaw_classes(jaw: fdi.Jaw) -> list[int]:
    """Gingiva and the jaw's 16 teeth, among the 33 classes."""
    first = 1 + TEETH_PER_JAW * fdi.JAWS.index(jaw)
    return [0, *range(first, first + TEETH_PER_JAW)]


def jaw_labels(jaw: fdi.Jaw) -> fdi.Labels:
    """The FDI numbers of `jaw_classes`."""
    return fdi.from_class(jaw_classes(jaw))


@torch.no_grad()
def cloud_logits(network: SemanticNetwork, features: torch.Tensor, jaw: fdi.Jaw | None) -> torch.Tensor:
    """(N, 33), on the CPU."""
    return network.run(features[None], jaw_input([jaw])).logits[0].cpu()


def opinions(
    network: SemanticNetwork, region: Region, jaw: fdi.Jaw, passes: int
) -> Iterator[tuple[Cloud, torch.Tensor]]:
    """Fresh samples, each with probabilities (N, 17) in the order of `jaw_classes`. Every second is seen mirrored."""
    for index in range(passes):
        cloud = region.sample(np.random.default_rng(index))
        features, order = (region.mirrored(cloud), _MIRRORED) if index % 2 else (cloud.features, slice(None))
        yield cloud, cloud_logits(network, features, jaw)[:, jaw_classes(jaw)].softmax(1)[:, order]


def face_probabilities(
    network: SemanticNetwork, config: SemanticConfig, posed: Mesh | Surface, jaw: fdi.Jaw, passes: int = 1
) -> torch.Tensor:
    """(F, 17): the mean of `passes` opinions."""
    region = Region(posed, config)
    return reduce(torch.Tensor.add_, starmap(region.to_faces, opinions(network, region, jaw, passes))).div_(passes)
