"""Least-cost assignment."""

import torch
from torch import Tensor

from toothops.extension import kernels
from toothops.ops.arguments import Arguments
from toothops.ops.transforms import transformable

_assign = transformable(kernels.assign.default)


def assign(cost: Tensor) -> Tensor:
    """`(B, R)`: a distinct column of `cost` `(B, R, C)` for each row, or -1, at the least total cost.

    A cost that is not finite forbids its pair. As many rows as possible get a column, and of all the ways to pair that
    many, this is the cheapest. Sums are made in float64.
    """
    check = Arguments("assign")
    check.floats("cost", cost, "BRC")
    return _assign(check.promoted(cost.detach()))


@torch.library.register_fake("toothops::assign")
def _(cost: Tensor) -> Tensor:
    return cost.new_empty(cost.shape[:2], dtype=torch.int64)
