"""The MATS objective around any network that returns features and logits."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import torch
from torch import nn

import toothops
from python_models.mats.statistics import SourceStatistics
from toothops.reference.mats_loss import Similarity


@dataclass(frozen=True)
class MatsConfig:
    """The weights, threshold and temperature are the paper's. `layer` is the one compared with the prototypes."""

    alpha: float = 1.0
    beta: float = 0.5
    gamma: float = 0.2
    threshold: float = 0.9
    temperature: float = 0.2
    similarity: Similarity = "softmax_features"
    layer: Literal["logits", "features"] = "logits"
    frozen_norms: bool = True

    def __post_init__(self) -> None:
        if self.layer not in ("logits", "features"):
            raise ValueError(f"layer must be 'logits' or 'features', got {self.layer!r}")
        if not self.temperature > 0:
            raise ValueError(f"temperature must be positive, got {self.temperature}")


def freeze_norms(network: nn.Module) -> None:
    """Make every batch norm use, and keep, its running statistics. Scales and shifts still learn."""
    for module in network.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.eval()


class MatsAdapter(nn.Module):
    """Wraps a network whose forward returns (features (B, N, D), logits (B, N, K)); minimising `total` adapts it."""

    prototypes: torch.Tensor
    priors: torch.Tensor

    def __init__(self, network: nn.Module, source: SourceStatistics, config: MatsConfig | None = None) -> None:
        super().__init__()
        self.network = network
        self.config = config or MatsConfig()
        prototypes = source.logit_prototypes if self.config.layer == "logits" else source.feature_prototypes
        device = next(network.parameters()).device
        self.register_buffer("prototypes", (prototypes / self.config.temperature).softmax(0).to(device))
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
        config = self.config
        return toothops.mats_loss(
            logits,
            logits if config.layer == "logits" else features,
            self.prototypes,
            (self.priors if groups is None else self.priors[groups]).mean(0),
            alpha=config.alpha,
            beta=config.beta,
            gamma=config.gamma,
            threshold=config.threshold,
            similarity=config.similarity,
        )
