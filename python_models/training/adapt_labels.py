"""Learning the labels that the scans were prepared with: at the sampled points, and through the face level."""

import numpy as np
import torch
from torch import Tensor

from python_models.pipeline.clouds import Region
from python_models.semantic import TEETH_PER_JAW, PointOutput, jaw_input
from python_models.semantic.faces import log_of
from python_models.training.adapt_task import MatsTask
from python_models.training.augment import LabelledJaw, augment, mirror
from python_models.training.losses import segmentation_losses
from python_models.training.scans import labelled_batch, sample_batch
from python_models.training.sharing import batch_counts, scan_rngs
from toothops import MatsLoss

_PARTIAL_CHANCE = 0.05
_AUGMENTED_CHANCE = 0.5
_POINT_WEIGHT = 0.5


class LabelTask(MatsTask):
    """The source's own loss, at both levels. The module holds the `face_level` beside the network."""

    def batch(self, scans: np.ndarray, rng: np.random.Generator) -> tuple[Tensor, ...]:
        rngs = scan_rngs(scans, rng)
        cut = rng.random() < _PARTIAL_CHANCE
        jaws = [_varied(self.scans[index].labelled(), own, partial=cut) for index, own in zip(scans, rngs, strict=True)]
        regions = [Region(jaw.mesh, self.config) for jaw in jaws]
        cloud, point_classes = labelled_batch(jaws, sample_batch(regions, rngs))
        count = min(batch_counts([region.face_count for region in regions]))
        picked = [region.sample_faces(own, count) for region, own in zip(regions, rngs, strict=True)]
        faces, face_classes = labelled_batch(jaws, picked)
        names = jaw_input([self.scans[index].jaw for index in scans])
        return cloud, names, faces, _columns(point_classes), _columns(face_classes)

    def objective(self, output: PointOutput, terms: MatsLoss, cloud: Tensor, jaws: Tensor, *more: Tensor) -> Tensor:
        faces, at_points, at_faces = more
        logits = output.within(jaws)
        probabilities = self.module.get_submodule("face_level")(cloud, output.features, logits.softmax(-1), faces)
        face_loss = segmentation_losses(log_of(probabilities), at_faces)["total"]
        # `full` takes the points' opinion as it is, so that must stay good without the face level.
        return face_loss + _POINT_WEIGHT * segmentation_losses(logits, at_points)["total"]


def _columns(classes: Tensor) -> Tensor:
    """From the 33 classes to their own jaw's 17."""
    return torch.where(classes > TEETH_PER_JAW, classes - TEETH_PER_JAW, classes)


def _varied(jaw: LabelledJaw, rng: np.random.Generator, *, partial: bool) -> LabelledJaw:
    """Scans as they are teach the most; the source's augmentations keep what the clinic's scans do not show."""
    if partial or rng.random() < _AUGMENTED_CHANCE:
        return augment(jaw, rng, partial=partial)
    return mirror(jaw) if rng.random() < 0.5 else jaw
