"""An MLP with batch norms over a graph's edges, and a max over each row.

csrc/edge_mlp/edge_mlp.h describes the kernels, and csrc/batch_norm/batch_norm.h derives the gradient. In backward, each
kernel passes on the direct gradient and two sums; the next adds the correction for the batch statistics as it reads.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from toothops.extension import kernels
from toothops.ops.differentiable import deterministic, first_order, traced_as
from toothops.ops.transforms import transformable, transforming
from toothops.ranks import Ranks

ACTIVATION_CODES = {"identity": 0, "relu": 1, "leaky_relu": 2, "mish": 3}


class Layer(NamedTuple):
    """`weight` is None in the first layer, whose z is given. Without a mean and variance, the batch's own are used."""

    weight: Tensor | None
    gain: Tensor
    bias: Tensor
    mean: Tensor | None
    variance: Tensor | None
    eps: float
    activation: int


def edge_mlp(
    source: Tensor, center: Tensor | None, index: Tensor, layers: Sequence[Layer], ranks: Sequence[Ranks | None]
) -> Sequence[Tensor]:
    """The pooled output `(B, Q, C)`, then each layer's statistics for `track_norm`.

    The first z is `source[index] + center`, or without `center` it is `source` `(B, Q, k, C)` itself, whose norm
    must then be frozen. `ranks` has, for each layer, those who share its batch statistics.
    """
    # No schema can name a process group, so a tracer is shown the op only if there is none.
    if torch.compiler.is_compiling() and all([sharing is None for sharing in ranks]):  # noqa: C419 (for Dynamo)
        return _traced(source, center, index, *[list(column) for column in zip(*layers, strict=True)])
    return _apply(source, center, index, ranks, *[field for layer in layers for field in layer])


def track_norm(norm: Any, statistics: Tensor) -> None:
    """Moves a norm's running statistics as `BatchNorm1d` does, given a batch's count, mean and biased variance."""
    if transforming():
        raise RuntimeError(
            "Under torch.func, a batch norm cannot move its running statistics. "
            "Call eval() or torch.func.replace_all_batch_norm_modules_ on the network."
        )
    mean, variance, batches, momentum = norm.running_mean, norm.running_var, norm.num_batches_tracked, norm.momentum
    batches.add_(1)
    wide = mean.dtype in (torch.float32, torch.float64)
    running = (mean, variance) if wide else (mean.float(), variance.float())
    kernels.track_norm.default(*running, statistics, batches, -1.0 if momentum is None else momentum)
    if not wide:
        mean.copy_(running[0])
        variance.copy_(running[1])


def _signs(layer: Layer) -> Tensor:
    """Which extremes of z can win the max. Mish dips once, so either end can; the others are monotone."""
    signs = layer.gain.new_ones((1, 1)).copysign(layer.gain)
    return torch.cat([signs, -signs]) if layer.activation == ACTIVATION_CODES["mish"] else signs


class _EdgeMlp(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, source: Tensor, center: Tensor | None, index: Tensor, ranks: Any, *fields: Any
    ) -> tuple[Tensor, ...]:
        size = len(Layer._fields)
        layers = [Layer(*fields[start : start + size]) for start in range(0, len(fields), size)]
        saved: list[Any] = []
        z, affine, activation = source, None, 0
        for depth, layer in enumerate(layers):
            signs, moments = _signs(layer) if depth == len(layers) - 1 else None, None
            gives_values, uses_batch = depth > 0 or signs is not None, layer.mean is None
            if gives_values or uses_batch:
                edges = (z, center if depth <= 1 else None, index)
                values, slots, moments = kernels.edge_forward.default(
                    *edges, affine, activation, layer.weight, signs, uses_batch, deterministic()
                )
                z = values if gives_values else z
                moments = moments if ranks[depth] is None else ranks[depth].sum(moments)
            affine, statistics = kernels.fold_norm.default(
                layer.gain, layer.bias, moments if uses_batch else None, layer.mean, layer.variance, layer.eps
            )
            activation = layer.activation
            saved += [layer.weight, layer.gain, z, affine, statistics]
        ctx.save_for_backward(source, center, index, slots, *saved)
        ctx.options = [(layer.activation, layer.eps, layer.mean is None) for layer in layers]
        ctx.ranks = ranks
        ctx.mark_non_differentiable(*saved[4::5])
        ctx.set_materialize_grads(False)
        return kernels.edge_activate.default(z, slots, affine, activation), *saved[4::5]

    @staticmethod
    @first_order("A fused layer")
    def backward(ctx: Any, saved: Any, grad: Tensor | None, *_: None) -> Any:
        if grad is None:
            return (None,) * len(ctx.needs_input_grad)
        source, center, index, slots, *saved = saved
        weights, gains, zs, affines, statistics = (saved[field::5] for field in range(5))
        activations, eps, uses_batch = zip(*ctx.options, strict=True)
        direct, winners, sums = kernels.edge_activate_backward.default(
            grad, zs[-1], slots, affines[-1], activations[-1], deterministic()
        )
        grads: list[Tensor | None] = []
        for depth in reversed(range(len(zs))):
            batch, ranks = (statistics[depth], eps[depth]), ctx.ranks[depth]
            *of_norm, correction = kernels.fold_norm_backward.default(gains[depth], sums, *batch)
            if ranks is not None:  # Every rank's loss pulls on the statistics; the parameters' gradients stay local.
                correction = kernels.fold_norm_backward.default(gains[depth], ranks.sum_backward(sums), *batch)[2]
            correction, grad_weight = correction if uses_batch[depth] else None, None
            if depth > 0:
                edges = (zs[depth - 1], center if depth == 1 else None, index)
                incoming = (direct, winners, correction, zs[depth] if winners is None else None)
                direct, grad_center, grad_weight, sums = kernels.edge_linear_backward.default(
                    *edges, affines[depth - 1], activations[depth - 1], weights[depth], *incoming, deterministic()
                )
                winners = None
            grads = [grad_weight, *of_norm, None, None, None, None, *grads]
        if center is None:
            return direct, None, None, None, *grads
        edges = (source, center, index)
        if winners is not None:
            of_edges = kernels.edge_gather_backward.default(*edges, direct, winners, correction, deterministic())
            return *of_edges, None, None, *grads
        if correction is not None:
            to_source, to_center = kernels.edge_gather_backward.default(*edges, None, None, correction, deterministic())
            direct, grad_center = direct.add_(to_source), grad_center.add_(to_center)
        return direct, grad_center, None, None, *grads


_apply = transformable(_EdgeMlp.apply)


def _from_columns(source: Tensor, center: Tensor | None, index: Tensor, *columns: Sequence[Any]) -> Sequence[Tensor]:
    fields = [field for layer in zip(*columns, strict=True) for field in layer]
    return _EdgeMlp.apply(source, center, index, [None] * len(columns[0]), *fields)


_traced = traced_as(
    "edge_mlp(Tensor source, Tensor? center, Tensor index, Tensor?[] weights, Tensor[] gains, Tensor[] biases, "
    "Tensor?[] means, Tensor?[] variances, float[] eps, int[] activations) -> Tensor[]",
    _from_columns,
)


@torch.library.register_fake("toothops::fold_norm")
def _(gain: Tensor, *_: Any) -> Any:
    return gain.new_empty((2, *gain.shape)), gain.new_empty((3, *gain.shape), dtype=torch.float64)


@torch.library.register_fake("toothops::fold_norm_backward")
def _(gain: Tensor, *_: Any) -> Any:
    return gain.new_empty(gain.shape), gain.new_empty(gain.shape), gain.new_empty((2, *gain.shape))


@torch.library.register_fake("toothops::track_norm")
def _(*_: Any) -> None:
    return None


@torch.library.register_fake("toothops::edge_forward")
def _(
    source: Tensor, center: Any, index: Tensor, affine: Any, _: int, weight: Any, signs: Any, moments: bool, __: bool
) -> Any:
    width = source.shape[-1] if weight is None else weight.shape[0]
    pooled = (0,) if signs is None else (*index.shape[:2], signs.shape[0], width)
    return (
        source.new_empty((*index.shape, width) if signs is None and weight is not None else pooled),
        source.new_empty(pooled, dtype=torch.int32),
        source.new_empty((3, width) if moments else (0,), dtype=torch.float64),
    )


@torch.library.register_fake("toothops::edge_activate")
def _(extremes: Tensor, *_: Any) -> Tensor:
    return extremes.new_empty((*extremes.shape[:2], extremes.shape[3]))


@torch.library.register_fake("toothops::edge_activate_backward")
def _(grad: Tensor, *_: Any) -> Any:
    sums = grad.new_empty((2, grad.shape[2]), dtype=torch.float64)
    return grad.new_empty(grad.shape), grad.new_empty(grad.shape, dtype=torch.int32), sums


@torch.library.register_fake("toothops::edge_linear_backward")
def _(source: Tensor, center: Any, index: Tensor, affine: Tensor, activation: int, weight: Tensor, *_: Any) -> Any:
    return (
        source.new_empty(source.shape),
        source.new_empty((0,) if center is None else center.shape),
        weight.new_empty(weight.shape),
        affine.new_empty(affine.shape, dtype=torch.float64),
    )


@torch.library.register_fake("toothops::edge_gather_backward")
def _(source: Tensor, center: Tensor, *_: Any) -> Any:
    return source.new_empty(source.shape), center.new_empty(center.shape)
