"""What MATS and the baselines learn from the network's own output, as tasks for the one training loop."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from python_models.mats import MatsAdapter, batch_norms
from python_models.mats.baselines import centroid_sums, class_weighted_entropy, nearest_centroid
from python_models.pipeline.clouds import Region
from python_models.semantic import SemanticConfig, jaw_input
from python_models.semantic.network import PointOutput
from python_models.training.adapt_scans import ClinicScan
from python_models.training.scans import sample_batch
from python_models.training.sharing import scan_rngs
from toothops import MatsLoss, fdi

_SHOT_LABEL_WEIGHT = 0.3


class MatsTask:
    """MATS as published. The other methods change the objective, and still report MATS's terms."""

    settings: ClassVar[dict[str, Any]] = {}  # the fields of MatsConfig that the method fixes

    def __init__(self, module: MatsAdapter, config: SemanticConfig, scans: Sequence[ClinicScan], epochs: int) -> None:
        self.module, self.config, self.scans, self.epochs = module, config, scans, epochs
        self.set_up()

    def __len__(self) -> int:
        return len(self.scans)

    def set_up(self) -> None:
        """Choose the parameters that learn, and add what a checkpoint must hold."""

    def prepare(self, step: int, steps: int) -> None:
        self.module.train()

    def batch(self, scans: np.ndarray, rng: np.random.Generator) -> tuple[Tensor, ...]:
        batch = [self.scans[index] for index in scans]
        clouds = sample_batch([Region(scan.posed(), self.config) for scan in batch], scan_rngs(scans, rng))
        return torch.stack([cloud.features for cloud in clouds]), jaw_input([scan.jaw for scan in batch])

    def losses(self, cloud: Tensor, jaws: Tensor, *more: Tensor) -> dict[str, Tensor]:
        output = self.module.network(cloud, jaws)
        terms = self.module.loss(output.features, output.logits, jaws.argmax(1))
        confident = output.logits.detach().float().softmax(-1).amax(-1) >= self.module.config.threshold
        total = self.objective(output, terms, cloud, jaws, *more)
        return terms._replace(total=total)._asdict() | {"confident": confident.float().mean()}

    def objective(self, output: PointOutput, terms: MatsLoss, cloud: Tensor, jaws: Tensor, *more: Tensor) -> Tensor:
        return terms.total

    def remark(self, epoch: int, epochs: int) -> str:
        return ""


class TentTask(MatsTask):
    """TENT: entropy, learned by the norms' scales and shifts alone."""

    settings: ClassVar = {"frozen_norms": False}

    def set_up(self) -> None:
        self.module.requires_grad_(False)
        for norm in batch_norms(self.module):
            norm.requires_grad_(True)

    def objective(self, output: PointOutput, terms: MatsLoss, cloud: Tensor, jaws: Tensor, *more: Tensor) -> Tensor:
        return terms.entropy


class NormTask(TentTask):
    """Nothing is learned; the norms' statistics become their means over the clinic's batches."""

    def prepare(self, step: int, steps: int) -> None:
        super().prepare(step, steps)
        for norm in batch_norms(self.module):
            norm.momentum = 1 / (step + 1)

    def objective(self, output: PointOutput, terms: MatsLoss, cloud: Tensor, jaws: Tensor, *more: Tensor) -> Tensor:
        return 0 * terms.entropy


class ShotTask(MatsTask):
    """SHOT: a frozen classifier, information maximisation, and labels from centroids that each epoch renews."""

    settings: ClassVar = {"prior": "uniform"}

    def set_up(self) -> None:
        classifier = self.module.network.get_submodule("classifier").requires_grad_(False)
        weight = classifier.get_parameter("weight")
        self.module.register_buffer("centroids", weight.new_zeros(fdi.CLASS_COUNT, weight.shape[1]))

    @torch.no_grad()
    def prepare(self, step: int, steps: int) -> None:
        if step % (steps // self.epochs) == 0:
            centroids = self.module.eval().get_buffer("centroids").zero_()
            for scan in self.scans:
                cloud = Region(scan.posed(), self.config).sample(np.random.default_rng(step))
                inputs = (cloud.features[None], jaw_input([scan.jaw]))
                features, logits = self.module.network(*(tensor.to(centroids.device) for tensor in inputs))
                centroids += centroid_sums(features[0], logits[0])
        super().prepare(step, steps)

    def objective(self, output: PointOutput, terms: MatsLoss, cloud: Tensor, jaws: Tensor, *more: Tensor) -> Tensor:
        labels = nearest_centroid(
            output.features.detach(), self.module.get_buffer("centroids"), jaws @ self.module.priors
        )
        self_training = cross_entropy(output.logits.flatten(0, 1), labels.flatten())
        return terms.entropy + terms.diversity + _SHOT_LABEL_WEIGHT * self_training


class AdamiTask(MatsTask):
    """AdaMI: class-weighted entropy, and each scan's divergence from its prior."""

    settings: ClassVar = {"prior": "cloud"}

    def objective(self, output: PointOutput, terms: MatsLoss, cloud: Tensor, jaws: Tensor, *more: Tensor) -> Tensor:
        return class_weighted_entropy(output.logits, jaws @ self.module.priors) + terms.diversity


class SsSfdaTask(MatsTask):
    """SS-SFDA: the surest scans first, then ever more; entropy for half of the run, then hard labels."""

    def set_up(self) -> None:
        self.scans = sorted(self.scans, key=lambda scan: -scan.confidence)
        self._progress = 0.0

    def prepare(self, step: int, steps: int) -> None:
        super().prepare(step, steps)
        self._progress = step / steps

    def batch(self, scans: np.ndarray, rng: np.random.Generator) -> tuple[Tensor, ...]:
        admitted = (scans * min(0.25 + self._progress, 1)).astype(int)
        return *super().batch(admitted, rng), torch.full((len(scans),), self._progress >= 0.5)

    def objective(self, output: PointOutput, terms: MatsLoss, cloud: Tensor, jaws: Tensor, *more: Tensor) -> Tensor:
        hard = -output.logits.float().log_softmax(-1).amax(-1).mean()
        return torch.where(more[0].all(), hard, terms.entropy)
