"""Non-maximum suppression, one pass over the cloud per centre."""

import torch
from torch import Tensor

from toothops.reference.points import promote, squared_distance


def suppress(centers: Tensor, scores: Tensor, radius: float) -> Tensor:
    centers, scores = promote(centers.detach(), scores.detach())
    clouds = torch.arange(len(centers), device=centers.device)
    available = centers.isfinite().all(2) & ~scores.isnan()
    keep = torch.zeros_like(available)
    for best in scores.sort(dim=1, descending=True, stable=True).indices.unbind(1):
        keep[clouds, best] = available[clouds, best]
        inside = squared_distance(centers, centers[clouds, best].unsqueeze(1)) < centers.new_tensor(radius * radius)
        available &= ~(inside & keep[clouds, best].unsqueeze(1))
    return keep
