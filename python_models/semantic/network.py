"""What the presets of the semantic network share."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn

from python_models.semantic.backend import Backend
from toothops.fdi import JAWS, Jaw

# The layout of `toothops.mesh.features`, which networks do not import: it brings the file readers with it.
FEATURE_COUNT = 15
POSITION = slice(0, 3)
NORMAL = slice(12, 15)


class PointOutput(NamedTuple):
    """`features` (B, N, D), the input of the classifier, and `logits` (B, N, 33)."""

    features: torch.Tensor
    logits: torch.Tensor


class SemanticNetwork(nn.Module):
    """forward(features (B, N, 15), jaw (B, 2)) -> PointOutput. Features are in the canonical pose, in millimetres."""

    def __init__(self, backend: Backend) -> None:
        super().__init__()
        self.backend = backend

    def run(self, features: torch.Tensor, jaw: torch.Tensor) -> PointOutput:
        """The forward pass on inputs from any device."""
        device = next(self.parameters()).device
        return self(features.to(device), jaw.to(device))


class PointNorm(nn.BatchNorm1d):
    """Batch norm over every point of channels-last clouds."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return super().forward(input.flatten(0, -2)).view_as(input)


def pointwise(in_channels: int, width: int, activation: type[nn.Module] = nn.Identity) -> nn.Sequential:
    return nn.Sequential(nn.Linear(in_channels, width, bias=False), PointNorm(width), activation())


def jaw_input(jaws: Sequence[Jaw | None]) -> torch.Tensor:
    """One-hot rows (upper, lower); a row of zeros leaves the jaw to the network."""
    return torch.tensor([[float(jaw == name) for name in JAWS] for jaw in jaws])
