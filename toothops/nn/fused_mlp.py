"""Runs a layer's linears and batch norms on the edge kernels, and keeps the norms' running statistics."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from toothops.ops.edge_mlp import ACTIVATION_CODES, Layer, edge_mlp
from toothops.reference.layers import PooledMlp


def pool_edges(module: PooledMlp, source: Tensor, center: Tensor, index: Tensor) -> Tensor:
    """The module's output, given its first linear's output on each edge as `source[index] + center`."""
    weights = [None, *[weight_of(module, depth, source) for depth in range(1, len(module.linears))]]
    return _run(module, weights, [], source, center, index)


def pool_rows(module: PooledMlp, edges: Tensor, index: Tensor) -> Tensor:
    """The module's output, given its input `(B, Q, k, C)` in full."""
    zeros = edges.new_zeros(edges.shape[3])
    unchanged = Layer(None, zeros + 1, zeros, zeros.double().expand(3, -1), 1.0, ACTIVATION_CODES["identity"])
    weights = [weight_of(module, depth, edges) for depth in range(len(module.linears))]
    return _run(module, weights, [unchanged], edges, None, index)


def weight_of(module: PooledMlp, depth: int, like: Tensor) -> Tensor:
    linear: Any = module.linears[depth]
    return linear.weight.to(like.dtype)


def _run(
    module: PooledMlp,
    weights: Sequence[Tensor | None],
    before: list[Layer],
    source: Tensor,
    center: Tensor | None,
    index: Tensor,
) -> Tensor:
    norms: list[Any] = list(module.norms)
    code, dtype = ACTIVATION_CODES[module.activation], source.dtype
    layers = [
        Layer(weight, norm.weight.to(dtype), norm.bias.to(dtype), _frozen_statistics(norm), norm.eps, code)
        for weight, norm in zip(weights, norms, strict=True)
    ]
    out, *statistics = edge_mlp(source, center, index, before + layers)
    for norm, batch_statistics in zip(norms, statistics[len(before) :], strict=True):
        if norm.training and norm.track_running_stats:
            _track(norm, batch_statistics)
    return out


def _frozen_statistics(norm: Any) -> Tensor | None:
    if norm.training or norm.running_mean is None:
        return None
    return torch.stack([torch.zeros_like(norm.running_mean), norm.running_mean, norm.running_var]).double()


def _track(norm: Any, statistics: Tensor) -> None:
    """As `BatchNorm1d` does, except that a batch of under two edges changes nothing."""
    count, mean, variance = statistics
    dtype = norm.running_mean.dtype
    usable = count[0] > 1
    norm.num_batches_tracked.add_(usable)
    rate = usable.to(dtype) * (1 / norm.num_batches_tracked.clamp(min=1) if norm.momentum is None else norm.momentum)
    norm.running_mean.lerp_(mean.to(dtype), rate)
    norm.running_var.lerp_((variance * count / (count - 1).clamp(min=1)).to(dtype), rate)
