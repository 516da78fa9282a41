"""PointNet++: set abstraction down farthest-point levels, and feature propagation back up some of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

import toothops
from python_models.points import pointwise

_RESIDUAL_NEIGHBORS = 10


@dataclass(frozen=True)
class Level:
    count: int
    radius: float
    k: int
    widths: tuple[int, ...]


@dataclass(frozen=True)
class Shape:
    """`residual` adds a block after each step down or up, and `stem` a layer and a block on the input points."""

    levels: tuple[Level, ...]
    propagation: tuple[tuple[int, ...], ...]
    residual: bool = False
    stem: int = 0


def mlp(in_channels: int, widths: Sequence[int]) -> nn.Sequential:
    return nn.Sequential(*(pointwise(narrow, wide, nn.ReLU) for narrow, wide in pairwise((in_channels, *widths))))


class Abstraction(nn.Module):
    """Set abstraction with offsets in units of the radius, which puts them on the features' scale."""

    def __init__(self, in_channels: int, widths: Sequence[int], radius: float, k: int) -> None:
        super().__init__()
        self.radius = radius
        self.pool = toothops.nn.SetAbstraction(in_channels, widths, 1.0, k)

    def forward(self, centers: Tensor, points: Tensor, features: Tensor) -> Tensor:
        return self.pool(centers / self.radius, points / self.radius, features)


class ResidualBlock(nn.Module):
    def __init__(self, width: int, radius: float) -> None:
        super().__init__()
        self.local = Abstraction(width, (width,), radius, _RESIDUAL_NEIGHBORS)
        self.mix = pointwise(width, width)

    def forward(self, points: Tensor, features: Tensor) -> Tensor:
        return (features + self.mix(self.local(points, points, features))).relu_()


class PointNet2(nn.Module):
    """forward(points (B, N, 3), features (B, N, C)) -> the points and features where propagation ends."""

    def __init__(self, in_channels: int, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        levels = shape.levels
        widths = [shape.stem or in_channels, *(level.widths[-1] for level in levels)]
        # A level's own points lie about half of the next level's radius apart.
        radii = [*(0.8 * level.radius for level in levels), 1.6 * levels[-1].radius]
        self.stem = pointwise(in_channels, shape.stem, nn.ReLU) if shape.stem else nn.Identity()
        self.down = nn.ModuleList(
            Abstraction(width, level.widths, level.radius, level.k)
            for width, level in zip(widths, levels, strict=False)
        )
        self.up = nn.ModuleList()
        blocks = {f"down{depth}": (widths[depth], radii[depth]) for depth in range(not shape.stem, len(widths))}
        self.out_channels = widths[-1]
        for depth, layer_widths in zip(reversed(range(len(levels))), shape.propagation, strict=False):
            self.up.append(mlp(self.out_channels + widths[depth], layer_widths))
            self.out_channels = layer_widths[-1]
            blocks[f"up{depth}"] = (self.out_channels, radii[depth])
        self.blocks = nn.ModuleDict({name: ResidualBlock(*size) for name, size in blocks.items() if shape.residual})

    def forward(self, points: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        levels = self.shape.levels
        # A farthest-point sequence is its own farthest-point sample, so every level is a prefix of the first.
        ordered = toothops.gather(points, toothops.farthest_point_sample(points, min(levels[0].count, points.shape[1])))
        positions = [points, *(ordered[:, : level.count] for level in levels)]
        skips = [self._block("down0", points, self.stem(features))]
        for depth, down in enumerate(self.down, 1):
            pooled = down(positions[depth], positions[depth - 1], skips[-1])
            skips.append(self._block(f"down{depth}", positions[depth], pooled))
        x, depth = skips[-1], len(levels)
        for up in self.up:
            depth -= 1
            coarser = toothops.interpolate(x, toothops.knn(positions[depth], positions[depth + 1], 3))
            x = self._block(f"up{depth}", positions[depth], up(torch.cat([coarser, skips[depth]], -1)))
        return positions[depth], x

    def _block(self, name: str, points: Tensor, features: Tensor) -> Tensor:
        return self.blocks[name](points, features) if name in self.blocks else features
