"""An MLP with batch norms over a graph's edges, and a max over each row. csrc/edge_mlp/edge_mlp.h has the kernels.

A norm maps z to y = scale * z + shift, with scale = gain * r, r = 1 / sqrt(variance + eps). Given, over the n edges,
s0 = sum(dy) and s1 = sum(dy * z), its gradients are

    d bias = s0        d gain = (s1 - mean * s0) * r        dz = scale * dy + offset + slope * z

where slope = -scale * r * (d gain) / n and offset = -scale * s0 / n - slope * mean come through the batch statistics.
So each backward kernel passes on scale * dy with the two sums, and the next one adds the correction as it reads.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from toothops.extension import kernels
from toothops.ops.arguments import deterministic

ACTIVATION_CODES = {"identity": 0, "relu": 1, "leaky_relu": 2, "mish": 3}


class Layer(NamedTuple):
    """`weight` is None in the first layer, whose z is given. Without `statistics`, the batch's own are used."""

    weight: Tensor | None
    gain: Tensor
    bias: Tensor
    statistics: Tensor | None  # float64 (3, C): count, mean, biased variance
    eps: float
    activation: int


def edge_mlp(source: Tensor, center: Tensor | None, index: Tensor, layers: Sequence[Layer]) -> tuple[Tensor, ...]:
    """The pooled output `(B, Q, C)`, then each layer's statistics.

    The first z is `source[index] + center`, or without `center` it is `source` `(B, Q, k, C)` itself.
    """
    return _EdgeMlp.apply(source, center, index, *[field for layer in layers for field in layer])


def _layers(fields: Sequence[Any]) -> list[Layer]:
    return [Layer(*fields[start : start + 6]) for start in range(0, len(fields), 6)]


def _statistics(moments: Tensor) -> Tensor:
    count = moments[0]
    mean, mean_square = moments[1:] / count.clamp(min=1)
    return torch.stack([count, mean, torch.addcmul(mean_square, mean, mean, value=-1).clamp(min=0)])


def _signs(layer: Layer) -> Tensor:
    """Which extremes of z can win the max. Mish dips once, so either end can; the others are monotone."""
    signs = torch.ones_like(layer.gain).copysign(layer.gain)
    return torch.stack([signs, -signs]) if layer.activation == ACTIVATION_CODES["mish"] else signs.unsqueeze(0)


class _EdgeMlp(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, source: Tensor, center: Tensor | None, index: Tensor, *fields: Any) -> tuple[Tensor, ...]:
        layers = _layers(fields)
        saved: list[Tensor | None] = []
        all_statistics = []
        z, affine, activation = source, None, 0
        for depth, layer in enumerate(layers):
            signs = _signs(layer) if depth == len(layers) - 1 else None
            if depth > 0 or signs is not None or layer.statistics is None:
                values, slots, moments = kernels.edge_forward.default(
                    z,
                    center if depth <= 1 else None,
                    index,
                    affine,
                    activation,
                    layer.weight,
                    signs,
                    layer.statistics is None,
                    deterministic(),
                )
                z = values if depth > 0 or signs is not None else z
            statistics = _statistics(moments) if layer.statistics is None else layer.statistics.clone()
            spread = (statistics[2] + layer.eps).rsqrt()
            scale = layer.gain * spread
            affine = torch.stack([scale, layer.bias - statistics[1] * scale]).to(source.dtype)
            activation = layer.activation
            saved += [layer.weight, z, affine, statistics, spread, scale]
            all_statistics.append(statistics)
        ctx.save_for_backward(source, center, index, slots, *saved)
        ctx.activations = [layer.activation for layer in layers]
        ctx.frozen = [layer.statistics is not None for layer in layers]
        ctx.mark_non_differentiable(*all_statistics)
        return kernels.edge_activate.default(z, slots, affine, activation), *all_statistics

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor, *_: Tensor) -> Any:
        source, center, index, slots, *saved = ctx.saved_tensors
        weights, zs, affines, statistics, spreads, scales = (saved[field::6] for field in range(6))
        direct, winners, sums = kernels.edge_activate_backward.default(
            grad, zs[-1], slots, affines[-1], ctx.activations[-1], deterministic()
        )
        grads: list[Tensor | None] = []
        grad_source = grad_center = None
        for depth in reversed(range(len(zs))):
            count, mean = statistics[depth][0].clamp(min=1), statistics[depth][1]
            grad_bias, grad_gain = sums[0], (sums[1] - mean * sums[0]) * spreads[depth]
            correction = grad_weight = None
            if not ctx.frozen[depth]:
                share = scales[depth] / -count
                slope = share * spreads[depth] * grad_gain
                correction = torch.stack([share * grad_bias - slope * mean, slope]).to(grad.dtype)
            if depth > 0:
                direct, grad_center, grad_weight, sums = kernels.edge_linear_backward.default(
                    zs[depth - 1],
                    center if depth == 1 else None,
                    index,
                    affines[depth - 1],
                    ctx.activations[depth - 1],
                    weights[depth],
                    direct,
                    winners,
                    correction,
                    zs[depth] if winners is None else None,
                    deterministic(),
                )
                grad_source, winners = direct, None
            grads = [grad_weight, grad_gain.to(grad.dtype), grad_bias.to(grad.dtype), None, None, None, *grads]
        if grad_source is None or grad_center is None:
            grad_source, grad_center = kernels.edge_gather_backward.default(
                source, center, index, direct, winners, correction, deterministic()
            )
        elif correction is not None:
            to_source, to_center = kernels.edge_gather_backward.default(
                source, center, index, None, None, correction, deterministic()
            )
            grad_source, grad_center = grad_source.add_(to_source), grad_center.add_(to_center)
        return grad_source, None if center is None else grad_center, None, *grads


class _Project(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(features, weight)
        with torch.autocast(features.device.type, enabled=False):
            return features @ weight.T

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        features, weight = ctx.saved_tensors
        with torch.autocast(features.device.type, enabled=False):
            grad_weight = grad.flatten(0, 1).T @ features.nan_to_num(0, 0, 0).flatten(0, 1)
            return grad @ weight if ctx.needs_input_grad[0] else None, grad_weight


def project(features: Tensor, weight: Tensor) -> Tensor:
    """`features @ weight.T`, except that NaN in a row that no edge uses stays out of the weight's gradient."""
    return _Project.apply(features, weight)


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
