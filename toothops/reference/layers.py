"""The layers, with every edge's input built in full. `toothops.nn` shares their parameters and state dicts."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from toothops.reference.gather import gather
from toothops.reference.neighbors import group_votes

Activation = Literal["relu", "leaky_relu", "mish"]
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": nn.functional.relu,
    "leaky_relu": partial(nn.functional.leaky_relu, negative_slope=0.2),
    "mish": nn.functional.mish,
}


class PooledMlp(nn.Module):
    """Per width: linear, batch norm, activation. Then the max over each row's edges."""

    def __init__(self, in_channels: int, widths: Sequence[int], activation: Activation) -> None:
        super().__init__()
        self.activation = activation
        self.linears = nn.ModuleList(nn.Linear(*sizes, bias=False) for sizes in pairwise([in_channels, *widths]))
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for width in widths)

    def pool(self, edges: Tensor, present: Tensor) -> Tensor:
        """`edges` is `(B, Q, k, C)`. Those not `present` count in neither norm nor max; an empty row gives zeros."""
        hidden = edges[present]
        for linear, norm in zip(self.linears, self.norms, strict=True):
            hidden = ACTIVATIONS[self.activation](norm(linear(hidden)))
        slots = hidden.new_full((*present.shape, hidden.shape[1]), -torch.inf).index_put((present,), hidden)
        return torch.where(present.any(2, keepdim=True), slots.max(2).values, 0)


class EdgeConv(PooledMlp):
    def __init__(self, in_channels: int, widths: Sequence[int], *, activation: Activation = "leaky_relu") -> None:
        super().__init__(2 * in_channels, widths, activation)
        self.in_channels = in_channels

    def forward(self, features: Tensor, index: Tensor) -> Tensor:
        neighbors = gather(features, index)
        centers = features.unsqueeze(2).expand_as(neighbors)
        return self.pool(torch.cat([neighbors - centers, centers], dim=3), index >= 0)


class SetAbstraction(PooledMlp):
    def __init__(
        self, in_channels: int, widths: Sequence[int], radius: float, k: int, *, activation: Activation = "relu"
    ) -> None:
        super().__init__(3 + in_channels, widths, activation)
        self.in_channels, self.radius, self.k = in_channels, radius, k

    def forward(
        self,
        centers: Tensor,
        points: Tensor,
        features: Tensor | None = None,
        *,
        center_lengths: Tensor | None = None,
        point_lengths: Tensor | None = None,
    ) -> Tensor:
        features = points[..., :0] if features is None else features
        edges, index = group_votes(
            centers, points, features, self.radius, self.k, center_lengths=center_lengths, vote_lengths=point_lengths
        )
        return self.pool(edges, index >= 0)


class GlobalPool(PooledMlp):
    def __init__(self, in_channels: int, width: int, *, activation: Activation = "leaky_relu") -> None:
        super().__init__(in_channels, [width], activation)
        self.in_channels = in_channels

    def forward(self, features: Tensor) -> Tensor:
        edges = features.unsqueeze(1)
        return self.pool(edges, edges.new_ones(edges.shape[:3], dtype=torch.bool)).squeeze(1)
