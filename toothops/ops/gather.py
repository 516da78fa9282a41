"""Gathering rows by index, and its transpose."""

from typing import Any

import torch
from torch import Tensor

from toothops.extension import kernels
from toothops.ops.arguments import Arguments, deterministic


def gather(values: Tensor, index: Tensor) -> Tensor:
    """Rows of `values` `(B, N, C)`, of any dtype, at `index` `(B, ...)`: `(B, ..., C)`, with zeros at -1."""
    check = Arguments("gather")
    check.tensor("values", values, "BNC")
    if values.is_complex():
        raise TypeError(f"gather: values must be real, got {values.dtype}")
    slot_dimensions = max(index.dim() - 1, 0) if isinstance(index, Tensor) else 0
    index = check.indices("index", index, "B" + "Qklmnopq"[:slot_dimensions])
    rows = kernels.gather_rows.default(values, index.unsqueeze(-1).flatten(1))
    return rows.view(*index.shape, values.shape[2])


def scatter(rows: Tensor, index: Tensor, point_count: int) -> Tensor:
    """Sums `rows` `(B, S, C)` into the points that `index` `(B, S)` names."""
    wide = rows if rows.dtype == torch.float64 else rows.float()
    return kernels.scatter_rows.default(wide, index, point_count, deterministic()).to(rows.dtype)


@torch.library.register_fake("toothops::gather_rows")
def _(values: Tensor, index: Tensor) -> Tensor:
    return values.new_empty((*index.shape, values.shape[2]))


@torch.library.register_fake("toothops::scatter_rows")
def _(rows: Tensor, index: Tensor, point_count: int, deterministic: bool) -> Tensor:
    return rows.new_empty((rows.shape[0], point_count, rows.shape[2]))


def _save_index(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(inputs[1])
    ctx.point_count = inputs[0].shape[1]


def _gather_gradient(ctx: Any, grad: Tensor) -> Any:
    return scatter(grad, ctx.saved_tensors[0], ctx.point_count), None


def _scatter_gradient(ctx: Any, grad: Tensor) -> Any:
    return kernels.gather_rows.default(grad, ctx.saved_tensors[0]), None, None, None


torch.library.register_autograd("toothops::gather_rows", _gather_gradient, setup_context=_save_index)
torch.library.register_autograd("toothops::scatter_rows", _scatter_gradient, setup_context=_save_index)
