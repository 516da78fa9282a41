"""DArch's losses. `centroids` (B, T, 3) are the true ones, padded with NaN."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

import toothops
from python_models.darch.arch import Arches
from python_models.darch.detector import Proposals, Votes

_CENTER_WEIGHT = 0.1
_POSITIVE_MM = 1.8
_HUBER_MM = 0.5
# Far out on the gingiva the nearest centroid is a guess, whose error would drown that of the crowns.
_CROWN_MM, _FAR_SEED_WEIGHT = 7.0, 0.1


def offset_loss(votes: Votes, centroids: Tensor) -> Tensor:
    nearest, distance = _nearest(votes.seeds, centroids)
    return (_huber(votes.positions, nearest) * torch.where(distance < _CROWN_MM, 1.0, _FAR_SEED_WEIGHT)).mean()


def proposal_loss(proposals: Proposals, centroids: Tensor) -> Tensor:
    """The confidence of every cluster, and the centre of those near a true centroid."""
    nearest, distance = _nearest(proposals.clusters, centroids)
    positive = (distance < _POSITIVE_MM).to(distance.dtype)
    centers = (_huber(proposals.centroids, nearest) * positive).sum(1) / positive.sum(1).clamp_min(1)
    return binary_cross_entropy_with_logits(proposals.logits, positive) + _CENTER_WEIGHT * centers.mean()


def arch_losses(arches: Arches, controls: Tensor, arch: Tensor) -> dict[str, Tensor]:
    """Against the true `arch` (B, 32, 3) and the `controls` of the curve that fits it best."""
    return {
        "controls": _huber(arches.controls, controls).mean(),
        "direct": _huber(arches.direct, arch).mean(),
        "refined": torch.stack([_huber(curve, arch).mean() for curve in arches.rounds]).mean(),
    }


def mask_loss(logits: Tensor, inside: Tensor, known: Tensor) -> Tensor:
    """Cross-entropy, with the points that are not `known` counting as nothing."""
    return binary_cross_entropy_with_logits(logits, inside.to(logits.dtype), known.to(logits.dtype))


def _nearest(points: Tensor, centroids: Tensor) -> tuple[Tensor, Tensor]:
    near = toothops.knn(points.detach(), centroids, 1)
    return toothops.gather(centroids, near.index[..., 0]), near.sq_dist[..., 0].sqrt()


def _huber(points: Tensor, targets: Tensor) -> Tensor:
    return smooth_l1_loss(points, targets, reduction="none", beta=_HUBER_MM).sum(-1)
