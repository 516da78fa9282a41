"""What all the networks share: the layout of a point's features, who its neighbours are, and pointwise layers."""

import torch
from torch import nn

import toothops

# The layout of `toothops.mesh.features`, which networks do not import: it brings the file readers with it.
FEATURE_COUNT = 15
POSITION = slice(0, 3)
NORMAL = slice(-3, None)

ARCH_MM = 20.0
# Brings each curvature feature to about unit size: the position, three measures at each of three scales, the normal.
FEATURE_SCALE = (1 / ARCH_MM, 1 / ARCH_MM, 0.2, 20, 5, 20, 8, 4, 6, 3, 4, 2, 1.5, 1.5, 1.5)

_NORMAL_WEIGHT_MM2 = 0.5


def surface_neighbors(queries: torch.Tensor, cloud: torch.Tensor) -> toothops.Neighbors:
    """What to interpolate from, and how much. Rows of both batches start with a position and end with a normal."""
    near = toothops.knn(queries[..., POSITION], cloud[..., POSITION], 4)
    # Across the gap between two teeth the points are close, but their normals are opposed.
    products = toothops.gather(cloud[..., NORMAL], near.index).mul_(queries[:, :, None, NORMAL])
    distance = near.sq_dist + _NORMAL_WEIGHT_MM2 * (1.05 - products @ products.new_ones(3))
    return toothops.Neighbors(near.index, distance.square())


class PointNorm(nn.BatchNorm1d):
    """Batch norm over every point of channels-last clouds."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return super().forward(input.flatten(0, -2)).view_as(input)


def pointwise(in_channels: int, width: int, activation: type[nn.Module] = nn.Identity) -> nn.Sequential:
    return nn.Sequential(nn.Linear(in_channels, width, bias=False), PointNorm(width), activation())
