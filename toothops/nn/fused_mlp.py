"""Runs a layer's linears and batch norms on the edge kernels, and keeps the norms' running statistics."""

from typing import Any

from torch import Tensor

from toothops.distributed import sharing_ranks
from toothops.ops.edge_mlp import ACTIVATION_CODES, Layer, edge_mlp, track_norm
from toothops.reference.layers import PooledMlp


def linear_weights(module: PooledMlp) -> list[Tensor]:
    linears: Any = module.linears
    return [linear.weight for linear in linears]


def pool_edges(module: PooledMlp, later_weights: list[Tensor], source: Tensor, center: Tensor, index: Tensor) -> Tensor:
    """The module's output, given its first linear's output on each edge as `source[index] + center`."""
    return _run(module, [None, *later_weights], [], source, center, index)


def pool_rows(module: PooledMlp, weights: list[Tensor], edges: Tensor, index: Tensor) -> Tensor:
    """The module's output, given its input `(B, Q, k, C)` in full."""
    zeros, ones = edges.new_zeros(edges.shape[3]), edges.new_ones(edges.shape[3])
    unchanged = Layer(None, ones, zeros, zeros, ones, 0.0, ACTIVATION_CODES["identity"])
    return _run(module, [*weights], [unchanged], edges, None, index)


def _run(
    module: PooledMlp,
    weights: list[Tensor | None],
    before: list[Layer],
    source: Tensor,
    center: Tensor | None,
    index: Tensor,
) -> Tensor:
    norms: list[Any] = list(module.norms)
    layers = list(before)
    for weight, norm in zip(weights, norms, strict=True):
        running = (None, None) if norm.training else (norm.running_mean, norm.running_var)
        tensors: Any = [_like(source, tensor) for tensor in (weight, norm.weight, norm.bias, *running)]
        layers.append(Layer._make([*tensors, norm.eps, ACTIVATION_CODES[module.activation]]))
    ranks = [None] * len(before) + [sharing_ranks(norm) for norm in norms]
    out, *statistics = edge_mlp(source, center, index, layers, ranks)
    for norm, of_batch in zip(norms, statistics[len(before) :], strict=True):
        if norm.training and norm.track_running_stats:
            track_norm(norm, of_batch)
    return out


def _like(source: Tensor, tensor: Tensor | None) -> Tensor | None:
    return tensor if tensor is None or tensor.dtype == source.dtype else tensor.to(source.dtype)
