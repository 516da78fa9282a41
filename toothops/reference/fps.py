"""Farthest point sampling, one pass over the cloud per sample."""

import torch
from torch import Tensor

from toothops.reference.points import promote, squared_distance, within_length


def farthest_point_sample(
    points: Tensor, count: int, *, lengths: Tensor | None = None, start: Tensor | int | None = None
) -> Tensor:
    (points,) = promote(points.detach())
    batch, size, _ = points.shape
    clouds = torch.arange(batch, device=points.device)
    available = within_length(points, lengths) & points.isfinite().all(2)
    nearest = torch.full_like(available, torch.inf, dtype=points.dtype)
    samples = torch.full((batch, count), -1, device=points.device)
    for step in range(min(count, size)):
        chosen = torch.where(available, nearest, -1).argmax(1)  # the first, on ties
        if step == 0 and start is not None:
            asked = torch.as_tensor(start, device=points.device).long().expand(batch).clamp(max=size - 1)
            chosen = torch.where(available[clouds, asked], asked, chosen)
        samples[:, step] = torch.where(available[clouds, chosen], chosen, -1)
        available[clouds, chosen] = False
        nearest = torch.minimum(nearest, squared_distance(points, points[clouds, chosen].unsqueeze(1)))
    return samples
