"""The per-point products that stand in for a first linear layer on every edge."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable


def project(features: Tensor, *weights: Tensor) -> tuple[Tensor, ...]:
    """`features @ weight.T` for each weight, out of autocast. NaN in a row that no edge uses reaches no gradient."""
    return _Project.apply(features, *weights)


def _full_precision(features: Tensor) -> AbstractContextManager[Any]:
    device = features.device.type
    casting = not features.is_meta and torch.is_autocast_enabled(device)
    return torch.autocast(device, enabled=False) if casting else nullcontext()


class _Project(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, *weights: Tensor) -> tuple[Tensor, ...]:
        ctx.save_for_backward(features, *weights)
        with _full_precision(features):
            return tuple([torch.nn.functional.linear(features, weight) for weight in weights])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> Any:
        features, *weights = ctx.saved_tensors
        rows, finite = [grad.flatten(0, 1) for grad in grads], features.nan_to_num(0, 0, 0).flatten(0, 1)
        grad_features = None
        with _full_precision(features):
            if ctx.needs_input_grad[0]:
                grad_features = rows[0].mm(weights[0])
                for grad, weight in zip(rows[1:], weights[1:], strict=True):
                    grad_features.addmm_(grad, weight)
                grad_features = grad_features.view(features.shape)
            return grad_features, *[grad.T.mm(finite) for grad in rows]
