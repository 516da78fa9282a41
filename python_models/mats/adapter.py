"""The MATS objective around any network that returns features and logits."""

from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

import torch
from torch import nn

import toothops
from python_models.mats.statistics import SourceStatistics
from toothops.distributed import Ranks
from toothops.reference.mats_loss import Similarity

Layer = Literal["logits", "features"]
Separation = Literal["classes", "features", "none"]
Prior = Literal["batch", "cloud", "pooled", "uniform"]


@dataclass(frozen=True)
class MatsConfig:
    """The weights, threshold and temperature are the paper's; the other fields are what it leaves open or ablates.

    `layer` is compared with the prototypes, and `separation` is the axis of their softmax. `prior` compares the batch's
    mean prediction with the mean of its clouds' priors, each cloud's with its own, or the batch's with the mean of
    all priors or a uniform one. `weighted` weights each pseudo-label by the similarity to its prototype.
    """

    entropy_weight: float = 1.0
    alpha: float = 1.0
    beta: float = 0.5
    gamma: float = 0.2
    threshold: float = 0.9
    temperature: float = 0.2
    similarity: Similarity = "softmax_features"
    layer: Layer = "logits"
    separation: Separation = "classes"
    prior: Prior = "batch"
    weighted: bool = True
    frozen_norms: bool = True

    def __post_init__(self) -> None:
        for name, kind in (("layer", Layer), ("separation", Separation), ("prior", Prior)):
            if getattr(self, name) not in get_args(kind):
                raise ValueError(f"{name} must be one of {', '.join(get_args(kind))}, got {getattr(self, name)!r}")
        if not self.temperature > 0:
            raise ValueError(f"temperature must be positive, got {self.temperature}")


def batch_norms(network: nn.Module) -> list[nn.modules.batchnorm._BatchNorm]:
    return [module for module in network.modules() if isinstance(module, nn.modules.batchnorm._BatchNorm)]


def freeze_norms(network: nn.Module) -> None:
    """Make every batch norm use, and keep, its running statistics. Scales and shifts still learn."""
    for norm in batch_norms(network):
        norm.eval()


class MatsAdapter(nn.Module):
    """Wraps a network whose forward returns (features (B, N, D), logits (B, N, K)); minimising `total` adapts it."""

    prototypes: torch.Tensor
    priors: torch.Tensor

    def __init__(
        self, network: nn.Module, source: SourceStatistics, config: MatsConfig | None = None, ranks: Ranks | None = None
    ) -> None:
        super().__init__()
        self.network, self.ranks = network, ranks
        self.config = config = config or MatsConfig()
        prototypes = source.logit_prototypes if config.layer == "logits" else source.feature_prototypes
        if config.separation != "none":
            prototypes = (prototypes / config.temperature).softmax(0 if config.separation == "classes" else 1)
        device = next(network.parameters()).device
        self.register_buffer("prototypes", prototypes.to(device, copy=True))
        self.register_buffer("priors", source.priors.to(device, copy=True))
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.config.frozen_norms:
            freeze_norms(self.network)
        return self

    def forward(self, *inputs: Any, groups: torch.Tensor | None = None) -> toothops.MatsLoss:
        """`inputs` go to the network. `groups` (B,) picks each cloud's prior; without it the priors are pooled."""
        features, logits = self.network(*inputs)
        return self.loss(features, logits, groups)

    def loss(
        self, features: torch.Tensor, logits: torch.Tensor, groups: torch.Tensor | None = None
    ) -> toothops.MatsLoss:
        """The terms for outputs that the network has already given."""
        config = self.config
        terms = toothops.mats_loss(
            logits,
            logits if config.layer == "logits" else features,
            self.prototypes,
            self._prior(len(logits), groups),
            alpha=config.alpha,
            beta=config.beta,
            gamma=config.gamma,
            threshold=config.threshold,
            similarity=config.similarity,
            ranks=self.ranks,
        )
        if not config.weighted:
            confidence = logits.float().softmax(-1).amax(-1)
            plain = -(confidence.log() * (confidence >= config.threshold)).mean()
            terms = terms._replace(total=terms.total + config.gamma * (plain - terms.pseudo_label), pseudo_label=plain)
        if config.entropy_weight != 1:
            terms = terms._replace(total=terms.total + (config.entropy_weight - 1) * terms.entropy)
        return terms

    def _prior(self, clouds: int, groups: torch.Tensor | None) -> torch.Tensor:
        if self.config.prior == "uniform":
            return torch.full_like(self.priors[0], 1 / self.priors.shape[1])
        pooled = groups is None or self.config.prior == "pooled"
        priors = self.priors.mean(0).expand(clouds, -1) if pooled else self.priors[groups]
        if self.config.prior == "cloud":
            return priors
        return priors.mean(0) if self.ranks is None else self.ranks.mean(priors)
