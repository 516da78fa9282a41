"""Gather and interpolate."""

import torch
from torch import Tensor

from toothops.reference.points import promote
from toothops.results import Neighbors


def gather(values: Tensor, index: Tensor) -> Tensor:
    batch, _, channels = values.shape
    padded = torch.cat([values, values.new_zeros(batch, 1, channels)], dim=1)  # -1 picks this last row
    clouds = torch.arange(batch, device=values.device).view(batch, *[1] * (index.dim() - 1))
    return padded[clouds, index.long()]


def interpolate(values: Tensor, neighbors: Neighbors) -> Tensor:
    wide_values, sq_dist = promote(values, neighbors.sq_dist)
    found = neighbors.index >= 0
    coincident = found & (sq_dist == 0)
    inverse = torch.where(found & ~coincident, sq_dist, torch.inf).rsqrt()
    weights = torch.where(coincident.any(2, keepdim=True), coincident.to(inverse.dtype), inverse)
    weights = weights / torch.where(found.any(2, keepdim=True), weights.sum(2, keepdim=True), 1)
    return (weights.unsqueeze(3) * gather(wide_values, neighbors.index)).sum(2).to(values.dtype)
