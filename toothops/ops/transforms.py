"""Ops under `torch.func`.

An autograd function written for `torch.func` costs every plain call tens of microseconds, so the ops' own are not.
Under a transform they run inside one that is: its backward repeats the call under plain autograd, and its vmap loops.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor


def transforming() -> bool:
    return not torch.compiler.is_compiling() and torch._C._are_functorch_transforms_active()


def transformable(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` gives a tensor or a tuple of them. No tensor may hide inside one of its arguments."""
    return lambda *arguments: _Transformed.apply(function, *arguments) if transforming() else function(*arguments)


class _Transformed(torch.autograd.Function):
    @staticmethod
    def forward(function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.function, *arguments = inputs
        ctx.others = [None if isinstance(value, Tensor) else value for value in arguments]
        ctx.save_for_backward(*(value if isinstance(value, Tensor) else None for value in arguments))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        pairs, wanted = zip(ctx.saved_tensors, ctx.others, strict=True), ctx.needs_input_grad[1:]
        arguments = [other if tensor is None else tensor for tensor, other in pairs]
        found = iter(_Transformed.apply(partial(_pull_back, ctx.function, wanted), *arguments, *grads))
        return None, *(next(found) if wants else None for wants in wanted)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], *arguments: Any) -> Any:
        def sample(at: int) -> list[Any]:
            pairs = zip(arguments, in_dims, strict=True)
            return [value.select(dim, at) if isinstance(dim, int) else value for value, dim in pairs]

        results = [_Transformed.apply(*sample(at)) for at in range(info.batch_size)]
        single = isinstance(results[0], Tensor)
        return torch.stack(results) if single else tuple(map(torch.stack, zip(*results, strict=True))), 0

    @staticmethod
    def jvp(ctx: Any, *_: Any) -> Any:
        raise NotImplementedError("toothops has no forward-mode derivatives. Use grad, vjp or jacrev.")


def _pull_back(function: Callable[..., Any], wanted: tuple[bool, ...], *values: Any) -> tuple[Tensor, ...]:
    """The gradients of the `wanted` arguments. `values` are the arguments, then the gradient of each result."""
    arguments, grads, nested = list(values[: len(wanted)]), values[len(wanted) :], torch.is_grad_enabled()
    places = [place for place, wants in enumerate(wanted) if wants]
    with torch.enable_grad():
        for place in places:  # A tensor of its own for each place, since one may be given twice.
            value = arguments[place]
            arguments[place] = (
                value.view_as(value) if nested and value.requires_grad else value.detach().requires_grad_()
            )
        results = function(*arguments)
    pairs = zip([results] if isinstance(results, Tensor) else results, grads, strict=True)
    pulled = [(result, grad) for result, grad in pairs if result.requires_grad]
    return torch.autograd.grad(
        [result for result, _ in pulled],
        [arguments[place] for place in places],
        [grad for _, grad in pulled],
        create_graph=nested,
        materialize_grads=True,
    )
