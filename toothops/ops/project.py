"""The per-point products that stand in for a first linear layer on every edge: its output is `source[index] + center`.

They ignore autocast. NaN in a row that no edge uses reaches no gradient.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from toothops.ops.differentiable import first_order, traced_as


def _full_precision(tensor: Tensor) -> AbstractContextManager[Any]:
    device = "cuda" if tensor.is_cuda else "cpu"
    return torch.autocast(device, enabled=False) if torch.is_autocast_enabled(device) else nullcontext()


def _finite_rows(values: Tensor) -> Tensor:
    return values.nan_to_num(0, 0, 0).flatten(0, 1)


class _ProjectEdges(torch.autograd.Function):
    """For edges that see (neighbour - centre, centre)."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        of_source, of_center = weight.chunk(2, dim=1)
        of_center = of_center - of_source
        ctx.save_for_backward(features, weight, of_center)
        with _full_precision(features):
            return linear(features, of_source), linear(features, of_center)

    @staticmethod
    @first_order("EdgeConv")
    def backward(ctx: Any, saved: Any, grad_source: Tensor, grad_center: Tensor) -> Any:
        features, weight, of_center = saved
        grad_source, grad_center = grad_source.flatten(0, 1), grad_center.flatten(0, 1)
        grad_features = grad_weight = None
        with _full_precision(features):
            if ctx.needs_input_grad[0]:
                of_source = weight[:, : features.shape[2]]
                grad_features = grad_source.mm(of_source).addmm_(grad_center, of_center).view(features.shape)
            if ctx.needs_input_grad[1]:
                rows = _finite_rows(features)
                by_source, by_center = grad_source.T.mm(rows), grad_center.T.mm(rows)
                grad_weight = torch.cat([by_source - by_center, by_center], dim=1)
        return grad_features, grad_weight


class _ProjectBalls(torch.autograd.Function):
    """For edges that see (point - centre, features). `index` tells which centres have any."""

    @staticmethod
    def forward(
        ctx: Any, centers: Tensor, points: Tensor, features: Tensor, weight: Tensor, index: Tensor
    ) -> tuple[Tensor, Tensor]:
        # Only differences matter, so a cloud far from the origin is first moved to its own centres.
        origin = centers.masked_fill(index[..., :1] < 0, torch.nan).nanmean(1, keepdim=True).nan_to_num_()
        rows, offsets = torch.cat([points - origin, features], dim=2), origin - centers
        ctx.save_for_backward(rows, offsets, weight)
        with _full_precision(rows):
            return linear(rows, weight), linear(offsets, weight[:, :3])

    @staticmethod
    @first_order("SetAbstraction")
    def backward(ctx: Any, saved: Any, grad_source: Tensor, grad_center: Tensor) -> Any:
        rows, offsets, weight = saved
        wants_centers, wants_points, wants_features, wants_weight, _ = ctx.needs_input_grad
        grad_weight = None
        with _full_precision(rows):
            if wants_weight:
                grad_weight = grad_source.flatten(0, 1).T.mm(_finite_rows(rows))
                grad_weight[:, :3].addmm_(grad_center.flatten(0, 1).T, _finite_rows(offsets))
            return (
                grad_center @ -weight[:, :3] if wants_centers else None,
                grad_source @ weight[:, :3] if wants_points else None,
                grad_source @ weight[:, 3:] if wants_features else None,
                grad_weight,
                None,
            )


project_edges = traced_as("project_edges(Tensor features, Tensor weight) -> (Tensor, Tensor)", _ProjectEdges.apply)
project_balls = traced_as(
    "project_balls(Tensor centers, Tensor points, Tensor features, Tensor weight, Tensor index) -> (Tensor, Tensor)",
    _ProjectBalls.apply,
)
