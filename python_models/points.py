"""What all the networks share: the layout of a point's features, and layers that act on each point alone."""

import torch
from torch import nn

# The layout of `toothops.mesh.features`, which networks do not import: it brings the file readers with it.
FEATURE_COUNT = 15
POSITION = slice(0, 3)
NORMAL = slice(12, 15)

ARCH_MM = 20.0
# Brings each curvature feature to about unit size: the position, three measures at each of three scales, the normal.
FEATURE_SCALE = (1 / ARCH_MM, 1 / ARCH_MM, 0.2, 20, 5, 20, 8, 4, 6, 3, 4, 2, 1.5, 1.5, 1.5)


class PointNorm(nn.BatchNorm1d):
    """Batch norm over every point of channels-last clouds."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return super().forward(input.flatten(0, -2)).view_as(input)


def pointwise(in_channels: int, width: int, activation: type[nn.Module] = nn.Identity) -> nn.Sequential:
    return nn.Sequential(nn.Linear(in_channels, width, bias=False), PointNorm(width), activation())
