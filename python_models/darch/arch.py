"""The dental arch: a cubic Bézier curve regressed from the votes, then refined by a graph network along it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad

import toothops
from python_models.darch.pointnet import mlp
from python_models.points import ARCH_MM

ARCH_POINTS = 32
_ROUNDS = 3
_GRAPH_LAYERS = 3
_STEP_MM = 2.0


class Arches(NamedTuple):
    """Bézier `controls` (B, 4, 3), and curves (B, 32, 3): `direct` is a baseline, regressed point by point."""

    controls: Tensor
    direct: Tensor
    coarse: Tensor
    rounds: tuple[Tensor, ...]

    @property
    def refined(self) -> Tensor:
        return self.rounds[-1]


def bernstein() -> Tensor:
    """(32, 4): the weights of the four control points at evenly spaced parameters."""
    t = torch.linspace(0, 1, ARCH_POINTS)
    return torch.stack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3], 1)


def arch_through(centroids: Tensor) -> Tensor:
    """32 evenly spaced points on the line through `centroids` (T, 3), which are in order along the arch."""
    corners = torch.cat([centroids, centroids[-1:]])
    lengths = corners.diff(dim=0).norm(dim=1)
    reached = lengths.cumsum(0) - lengths
    wanted = torch.linspace(0, 1, ARCH_POINTS) * reached[-1]
    segment = torch.searchsorted(reached, wanted, right=True) - 1
    share = (wanted - reached[segment]) / lengths[segment].clamp_min(1e-6)
    return torch.lerp(corners[segment], corners[segment + 1], share[:, None])


def resampled(arch: Tensor, count: int) -> Tensor:
    return interpolate(arch.mT, count, mode="linear", align_corners=True).mT


def _regressor(in_channels: int, width: int, points: int) -> nn.Sequential:
    layers = [nn.Linear(in_channels, width), nn.LayerNorm(width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(width, 3 * points), nn.Unflatten(1, (points, 3)))


def _with_neighbors(nodes: Tensor) -> Tensor:
    """Each node of a chain beside the one before and the one after it, zeros at the ends."""
    padded = pad(nodes, (0, 0, 1, 1))
    return torch.cat([padded[:, :-2], nodes, padded[:, 2:]], -1)


class _Refinement(nn.Module):
    """One round: features of the three nearest votes, graph convolutions along the chain, and an offset."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(channels + 12, width), nn.ReLU())
        self.graph = nn.ModuleList(
            nn.Sequential(nn.Linear(3 * width, width), nn.LayerNorm(width), nn.ReLU()) for _ in range(_GRAPH_LAYERS)
        )
        self.offset = nn.Linear(width, 3)
        nn.init.normal_(self.offset.weight, std=1e-3)

    def forward(self, arch: Tensor, votes: Tensor, features: Tensor) -> Tensor:
        near = toothops.interpolate(torch.cat([votes, features], -1), toothops.knn(arch, votes, 3))
        steps = arch.diff(dim=1)
        offsets = torch.cat([near[..., :3] - arch, pad(steps, (0, 0, 1, 0)), pad(steps, (0, 0, 0, 1))], -1)
        nodes = self.embed(torch.cat([near[..., 3:], offsets / _STEP_MM, arch / ARCH_MM], -1))
        for layer in self.graph:
            nodes = nodes + layer(_with_neighbors(nodes))
        return arch + _STEP_MM * self.offset(nodes)


class ArchPredictor(nn.Module):
    """forward(votes (B, M, 3), features (B, M, C)) -> Arches."""

    basis: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        width = 2 * channels
        self.register_buffer("basis", bernstein(), persistent=False)
        self.summary = mlp(3 + channels, (channels, width))
        self.controls = _regressor(2 * width, width, 4)
        self.direct = _regressor(2 * width, width, ARCH_POINTS)
        self.rounds = nn.ModuleList(_Refinement(channels, channels) for _ in range(_ROUNDS))

    def forward(self, votes: Tensor, features: Tensor) -> Arches:
        each = self.summary(torch.cat([votes / _STEP_MM, features], -1))
        summary = torch.cat([each.amax(1), each.mean(1)], -1)
        controls = ARCH_MM * self.controls(summary).to(votes.dtype)
        curves = [(self.basis[:, :, None] * controls[:, None]).sum(2)]
        for refine in self.rounds:
            curves.append(refine(curves[-1].detach(), votes, features))
        return Arches(controls, ARCH_MM * self.direct(summary).to(votes.dtype), curves[0], tuple(curves[1:]))
