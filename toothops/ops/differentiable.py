"""How an op gets its gradient.

`torch.library.register_autograd` costs tens of microseconds a call, so ops use autograd functions round their kernels.
`torch.export` would trace through such a function and lose its backward, so tracers are shown one opaque op instead.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from toothops.ops.transforms import transformable, transforming


def traced_as(schema: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, made `transformable`. `torch.compile` and `torch.export` see the op that `schema` declares."""
    name, signature = schema.split("(", 1)
    torch.library.define(f"toothops::{name}", f"({signature}")
    torch.library.impl(f"toothops::{name}", "CompositeImplicitAutograd", function)
    op, eager = getattr(torch.ops.toothops, name).default, transformable(function)
    return lambda *arguments: op(*arguments) if torch.compiler.is_compiling() else eager(*arguments)


def first_order(op: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """For a `backward(ctx, saved_tensors, *grads)` that has no derivative: asking for one is an error.

    `once_differentiable` looks at the incoming gradients alone, so it would drop a gradient penalty without a word.
    """

    def decorate(backward: Callable[..., Any]) -> Callable[..., Any]:
        def guarded(ctx: Any, *grads: Tensor | None) -> Any:
            saved = ctx.saved_tensors
            if torch.is_grad_enabled():
                return _Final.apply(op, lambda: backward(ctx, saved, *grads), *saved, *grads)
            return backward(ctx, saved, *grads)

        return guarded

    return decorate


class _Final(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, op: str, compute: Callable[[], Any], *depends_on: Tensor | None) -> Any:
        ctx.op = op
        return compute()

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> Any:
        raise NotImplementedError(f"{ctx.op} has no second derivative. Its twin in toothops.reference has one.")


def wants_gradient(*tensors: Tensor) -> bool:
    """Also true where `requires_grad` cannot tell: in an export, under a transform, and in forward mode."""
    if torch.compiler.is_exporting() or transforming() or forward_ad._current_level >= 0:
        return True
    return torch.is_grad_enabled() and any([tensor.requires_grad for tensor in tensors])  # noqa: C419 (for Dynamo)


def deterministic() -> bool:
    return torch.are_deterministic_algorithms_enabled()
