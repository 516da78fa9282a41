"""Farthest point sampling."""

from typing import Any

import torch
from torch import Tensor

from toothops.extension import kernels
from toothops.ops.arguments import Arguments, at_least_3d
from toothops.ops.transforms import transformable

_sample = transformable(kernels.farthest_points.default)


def farthest_point_sample(
    points: Tensor, count: int, *, lengths: Tensor | None = None, start: Tensor | int | None = None
) -> Tensor:
    """`(B, count)` distinct indices into `points` `(B, N, C)`, each the farthest from those before it, then -1.

    `start` is the first index, for all clouds or `(B,)`. By default, or if that point is not finite, it is the first
    finite point. A prefix of the result is the result for a smaller count.
    """
    check = Arguments("farthest_point_sample")
    check.floats("points", points, "BNC")
    if start is not None and not isinstance(start, Tensor):
        start = points.new_full(points.shape[:1], check.count("start", start, 0), dtype=torch.int64)
    return _sample(
        at_least_3d(check.promoted(points.detach())),
        check.per_cloud("lengths", lengths),
        check.per_cloud("start", start),
        check.count("count", count, 0),
    )


@torch.library.register_fake("toothops::farthest_points")
def _(points: Tensor, lengths: Any, start: Any, count: int) -> Tensor:
    return points.new_empty((points.shape[0], count), dtype=torch.int64)
