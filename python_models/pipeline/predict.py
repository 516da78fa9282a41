"""The network's opinion of a posed scan, as probabilities of one jaw's 17 classes."""

import numpy as np
import torch

from python_models.pipeline.clouds import Cloud, Region
from python_models.semantic import SemanticConfig, SemanticNetwork, jaw_input
from toothops import fdi
from toothops.mesh import Mesh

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
def cloud_logits(network: SemanticNetwork, cloud: Cloud, jaw: fdi.Jaw | None) -> torch.Tensor:
    """(N, 33), on the CPU."""
    return network.run(cloud.features[None], jaw_input([jaw])).logits[0].cpu()


def face_probabilities(
    network: SemanticNetwork, config: SemanticConfig, posed: Mesh, jaw: fdi.Jaw, passes: int = 1
) -> torch.Tensor:
    """(F, 17) in the order of `jaw_classes`: the mean over `passes` samples, every second one of the mirror image."""
    regions = [Region(posed, config)]
    if passes > 1:
        regions.append(Region(Mesh(posed.vertices * [-1, 1, 1], posed.faces[:, ::-1]), config))
    total = torch.zeros(len(posed.faces), 1 + TEETH_PER_JAW)
    for index in range(passes):
        region = regions[index % 2]
        cloud = region.sample(np.random.default_rng(index))
        probabilities = cloud_logits(network, cloud, jaw)[:, jaw_classes(jaw)].softmax(1)
        if index % 2:
            probabilities = probabilities[:, _MIRRORED]
        total[region.inside] += region.to_faces(cloud.features, probabilities)
        total[:, 0] += ~region.inside
    return total / passes
