"""Gathering rows by index, and its transpose."""

from typing import Any

import torch
from torch import Tensor

from toothops.extension import kernels
from toothops.ops.arguments import Arguments
from toothops.ops.differentiable import deterministic, traced_as, wants_gradient


def gather(values: Tensor, index: Tensor) -> Tensor:
    """Rows of `values` `(B, N, C)`, of any real dtype, at `index` `(B, ...)`: `(B, ..., C)`, with zeros at -1."""
    check = Arguments("gather")
    check.tensor("values", values, "BNC")
    if values.is_complex():
        raise TypeError(f"gather: values must be real, got {values.dtype}")
    slot_dimensions = max(index.dim() - 1, 0) if isinstance(index, Tensor) else 0
    return _gather(values, check.indices("index", index, "B" + "Qklmnopq"[:slot_dimensions]))


def scatter(rows: Tensor, index: Tensor, point_count: int) -> Tensor:
    """Sums `rows` `(B, ..., C)` into the points that `index` `(B, ...)` names."""
    if rows.dtype not in (torch.float32, torch.float64):
        return scatter(rows.float(), index, point_count).to(rows.dtype)
    if wants_gradient(rows):
        return _Scatter.apply(rows, index, point_count)
    return kernels.scatter_rows.default(rows, index, point_count, deterministic())


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, index: Tensor) -> Tensor:
        ctx.save_for_backward(index)
        ctx.point_count = values.shape[1]
        return kernels.gather_rows.default(values, index)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return scatter(grad, ctx.saved_tensors[0], ctx.point_count), None


class _Scatter(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, index: Tensor, point_count: int) -> Tensor:
        ctx.save_for_backward(index)
        return kernels.scatter_rows.default(rows, index, point_count, deterministic())

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return _gather(grad, ctx.saved_tensors[0]), None, None


_gather = traced_as("gather(Tensor values, Tensor index) -> Tensor", _Gather.apply)


@torch.library.register_fake("toothops::gather_rows")
def _(values: Tensor, index: Tensor) -> Tensor:
    return values.new_empty((*index.shape, values.shape[2]))


@torch.library.register_fake("toothops::scatter_rows")
def _(rows: Tensor, index: Tensor, point_count: int, deterministic: bool) -> Tensor:
    return rows.new_empty((rows.shape[0], point_count, rows.shape[-1]))
