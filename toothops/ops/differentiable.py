"""How an op gets its gradient.

`torch.library.register_autograd` costs tens of microseconds a call, so ops use autograd functions round their kernels.
`torch.export` would trace through such a function and lose its backward, so tracers are shown one opaque op instead.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def traced_as(schema: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, which `torch.compile` and `torch.export` see as the op that `schema` declares."""
    name, signature = schema.split("(", 1)
    torch.library.define(f"toothops::{name}", f"({signature}")
    torch.library.impl(f"toothops::{name}", "CompositeImplicitAutograd", function)
    op = getattr(torch.ops.toothops, name).default
    return lambda *arguments: op(*arguments) if torch.compiler.is_compiling() else function(*arguments)


def wants_gradient(*tensors: Tensor) -> bool:
    return torch.is_grad_enabled() and any([tensor.requires_grad for tensor in tensors])  # noqa: C419 (for Dynamo)


def deterministic() -> bool:
    return torch.are_deterministic_algorithms_enabled()
