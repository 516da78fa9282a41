"""What the presets of the semantic network share."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn

from python_models.semantic.backend import Backend
from toothops.fdi import JAWS, Jaw

TEETH_PER_JAW = 16


class PointOutput(NamedTuple):
    """`features` (B, N, D), the input of the classifier, and `logits` (B, N, 33)."""

    features: torch.Tensor
    logits: torch.Tensor

    def within(self, jaw: torch.Tensor) -> torch.Tensor:
        """(B, N, 17): the logits of the gingiva and of the teeth of each cloud's one-hot `jaw` (B, 2)."""
        gingiva, upper, lower = self.logits.float().split([1, TEETH_PER_JAW, TEETH_PER_JAW], -1)
        return torch.cat([gingiva, torch.where(jaw[:, :1, None].to(gingiva.device) > 0, upper, lower)], -1)


class SemanticNetwork(nn.Module):
    """forward(features (B, N, 15), jaw (B, 2)) -> PointOutput. Features are in the canonical pose, in millimetres."""

    classifier: nn.Linear

    def __init__(self, backend: Backend) -> None:
        super().__init__()
        self.backend = backend

    def run(self, features: torch.Tensor, jaw: torch.Tensor) -> PointOutput:
        """The forward pass on inputs from any device."""
        device = next(self.parameters()).device
        return self(features.to(device), jaw.to(device))


def jaw_input(jaws: Sequence[Jaw | None]) -> torch.Tensor:
    """One-hot rows (upper, lower); a row of zeros leaves the jaw to the network."""
    return torch.tensor([[float(jaw == name) for name in JAWS] for jaw in jaws])
