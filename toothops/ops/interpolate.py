"""Inverse-distance interpolation."""

from typing import Any

import torch
from torch import Tensor

from toothops.extension import kernels
from toothops.ops.arguments import Arguments
from toothops.ops.differentiable import deterministic, first_order, traced_as
from toothops.ops.neighbors import unpack
from toothops.results import Neighbors


def interpolate(values: Tensor, neighbors: Neighbors) -> Tensor:
    """The mean of `values` `(B, N, C)` over each query's neighbours, weighted by 1 / distance: `(B, Q, C)`.

    Neighbours at distance zero share all the weight. A query without neighbours gets zeros.
    """
    check = Arguments("interpolate")
    check.floats("values", values, "BNC")
    index, sq_dist = unpack(check, neighbors)
    index = check.indices("neighbors.index", index, "BQk")
    check.floats("neighbors.sq_dist", sq_dist, "BQk")
    mean = _interpolate(check.promoted(values), index, check.promoted(sq_dist))
    return mean if mean.dtype == values.dtype else mean.to(values.dtype)


@torch.library.register_fake("toothops::interpolate")
def _(values: Tensor, index: Tensor, sq_dist: Tensor) -> Tensor:
    return values.new_empty((*index.shape[:2], values.shape[2]))


@torch.library.register_fake("toothops::interpolate_backward")
def _(grad: Tensor, values: Tensor, index: Tensor, sq_dist: Tensor, wants_sq_dist: bool, deterministic: bool) -> Any:
    return values.new_empty(values.shape), sq_dist.new_empty(sq_dist.shape if wants_sq_dist else 0)


class _Interpolate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, index: Tensor, sq_dist: Tensor) -> Tensor:
        ctx.save_for_backward(values, index, sq_dist)
        return kernels.interpolate.default(values, index, sq_dist)

    @staticmethod
    @first_order("interpolate")
    def backward(ctx: Any, saved: Any, grad: Tensor) -> Any:
        wants_sq_dist = ctx.needs_input_grad[2]
        grad_values, grad_sq_dist = kernels.interpolate_backward.default(grad, *saved, wants_sq_dist, deterministic())
        return grad_values, None, grad_sq_dist if wants_sq_dist else None


_interpolate = traced_as("weighted_mean(Tensor values, Tensor index, Tensor sq_dist) -> Tensor", _Interpolate.apply)
