"""The patch segmentor: which of the 2,048 points nearest a centroid belong to its tooth."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

import toothops
from python_models.darch.config import PATCH_POINTS, Sizes
from python_models.darch.detector import Votes
from python_models.darch.pointnet import PointNet2
from python_models.points import FEATURE_COUNT, FEATURE_SCALE, POSITION

_TOOTH_MM = 4.0


class Patches(NamedTuple):
    """The indices of each patch's `points` (B, P, 2048), and the `logits` of their being its tooth."""

    points: Tensor
    logits: Tensor

    def masks(self, point_count: int) -> Tensor:
        """(B, P, N) probabilities over the whole cloud."""
        blank = self.logits.new_zeros(*self.logits.shape[:2], point_count)
        return blank.scatter_(2, self.points, self.logits.sigmoid())


class Segmentor(nn.Module):
    """forward(features (B, N, 15), votes, centroids (B, P, 3), lengths (B,) or None) -> Patches."""

    feature_scale: Tensor

    def __init__(self, sizes: Sizes, backbone_channels: int) -> None:
        super().__init__()
        own = FEATURE_COUNT if sizes.shape_features else 0
        self.register_buffer("feature_scale", torch.tensor(FEATURE_SCALE[:own]), persistent=False)
        narrowed = sizes.patch_context < backbone_channels
        self.context = nn.Linear(backbone_channels, sizes.patch_context) if narrowed else nn.Identity()
        self.body = PointNet2(3 + own + sizes.patch_context, sizes.segmentor)
        self.classifier = nn.Linear(self.body.out_channels, 1)

    def forward(self, features: Tensor, votes: Votes, centroids: Tensor, lengths: Tensor | None = None) -> Patches:
        points = features[..., POSITION]
        # In the cloud's own order, the first points of a ball are spread all over it.
        index = toothops.knn(centroids, points, PATCH_POINTS, point_lengths=lengths).index.sort(-1).values
        context = toothops.interpolate(self.context(votes.seed_features), toothops.knn(points, votes.seeds, 3))
        own = features[..., : len(self.feature_scale)] * self.feature_scale
        offsets = toothops.gather(points, index) - centroids[:, :, None]
        inputs = torch.cat([offsets / _TOOTH_MM, toothops.gather(torch.cat([own, context], -1), index)], -1)
        _, out = self.body(offsets.flatten(0, 1), inputs.flatten(0, 1))
        return Patches(index, self.classifier(out).to(points.dtype).view_as(index))
