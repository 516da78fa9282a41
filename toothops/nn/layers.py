"""Each layer splits its first linear into per-point products, so that no edge's input is ever built."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from toothops import reference
from toothops.nn.fused_mlp import linear_weights, pool_edges, pool_rows
from toothops.ops.arguments import Arguments
from toothops.ops.neighbors import ball_index
from toothops.ops.project import project_balls, project_edges
from toothops.reference.layers import ACTIVATIONS, Activation

GLOBAL_POOL_ROW = 250  # points pooled together before the last max; rows are the kernels' unit of parallel work


class EdgeConv(reference.EdgeConv):
    """DGCNN's layer. Each edge's (neighbour - centre, centre) goes through linear, batch norm and activation per width.

    `forward(features (B, N, C), index (B, N, k))` gives the max over each point's edges, `(B, N, widths[-1])`.
    Slots of -1 count in neither the norm nor the max, and a point without edges gives zeros.
    """

    def __init__(self, in_channels: int, widths: Sequence[int], *, activation: Activation = "leaky_relu") -> None:
        _check_configuration(Arguments("EdgeConv"), in_channels, 1, widths, activation)
        super().__init__(in_channels, widths, activation=activation)

    def forward(self, features: Tensor, index: Tensor) -> Tensor:
        check, weights = _start_call("EdgeConv", self)
        check.floats("features", features, "BNC")
        index = check.indices("index", index, "BNk")
        source, center = project_edges(check.promoted(features), check.promoted(weights[0]))
        return pool_edges(self, weights[1:], source, center, index)


class SetAbstraction(reference.SetAbstraction):
    """A PointNet++ level: the MLP sees (point - centre, features) of the first `k` points within `radius` of a centre.

    `forward(centers (B, Q, 3), points (B, N, 3), features (B, N, C) or None)` gives the max over each ball,
    `(B, Q, widths[-1])`, and zeros for an empty one.
    """

    def __init__(
        self, in_channels: int, widths: Sequence[int], radius: float, k: int, *, activation: Activation = "relu"
    ) -> None:
        check = Arguments("SetAbstraction")
        _check_configuration(check, in_channels, 0, widths, activation)
        radius, k = check.number("radius", radius), check.count("k", k, 1)
        super().__init__(in_channels, widths, radius, k, activation=activation)

    def forward(
        self,
        centers: Tensor,
        points: Tensor,
        features: Tensor | None = None,
        *,
        center_lengths: Tensor | None = None,
        point_lengths: Tensor | None = None,
    ) -> Tensor:
        check, weights = _start_call("SetAbstraction", self)
        check.floats("centers", centers, "BQ3")
        check.floats("points", points, "BN3")
        features = points[..., :0] if features is None else features
        check.floats("features", features, "BNC")
        centers, points, features = check.promoted(centers), check.promoted(points), check.promoted(features)
        lengths = check.per_cloud("center_lengths", center_lengths), check.per_cloud("point_lengths", point_lengths)
        index = ball_index(centers, points, *lengths, self.radius, self.k)
        source, center = project_balls(centers, points, features, check.promoted(weights[0]), index)
        return pool_edges(self, weights[1:], source, center, index)


class GlobalPool(reference.GlobalPool):
    """Linear, batch norm, activation and the max over a cloud: `(B, N, C)` to `(B, width)`, with no `(B, N, width)`."""

    def __init__(self, in_channels: int, width: int, *, activation: Activation = "leaky_relu") -> None:
        _check_configuration(Arguments("GlobalPool"), in_channels, 1, [width], activation)
        super().__init__(in_channels, width, activation=activation)

    def forward(self, features: Tensor) -> Tensor:
        check, weights = _start_call("GlobalPool", self)
        check.floats("features", features, "BNC")
        batch, count, channels = features.shape
        # A tracer ties its graph to whether a size is 1, so it is shown a spare, empty row.
        spare = GLOBAL_POOL_ROW if torch.compiler.is_compiling() else 0
        rows = (check.count("the number of points", count, 1) + spare + GLOBAL_POOL_ROW - 1) // GLOBAL_POOL_ROW
        padding = (0, rows * GLOBAL_POOL_ROW - count)
        edges = torch.nn.functional.pad(check.promoted(features), (0, 0, *padding))
        index = torch.nn.functional.pad(features.new_zeros((batch, count), dtype=torch.int64), padding, value=-1)
        shape = (batch, rows, GLOBAL_POOL_ROW)
        pooled = pool_rows(self, weights, edges.view(*shape, channels), index.view(shape))
        if spare:
            pooled = pooled.masked_fill(index.view(shape)[..., :1] < 0, -torch.inf)
        return pooled.max(1).values


def _check_configuration(check: Arguments, in_channels: Any, least: int, widths: Any, activation: Any) -> None:
    check.count("in_channels", in_channels, least)
    if not isinstance(widths, Sequence):
        raise TypeError(f"{check.op}: widths must be a sequence such as (64, 64), got {type(widths).__name__}")
    check.count("the number of widths", len(widths), 1)
    for width in widths:
        check.count("each width", width, 1)
    check.choice("activation", activation, ACTIVATIONS)


def _start_call(op: str, layer: Any) -> tuple[Arguments, list[Tensor]]:
    check, weights = Arguments(op, C=layer.in_channels), linear_weights(layer)
    check.floats("its weight", weights[0], "oi")
    return check, weights
