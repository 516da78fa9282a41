"""Teeth without numbers: DArch's detections on a posed scan, a mask around each, and their fusion."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from python_models.darch import DArch, Votes
from python_models.pipeline.clouds import Cloud, Region, mirrored
from python_models.points import POSITION

SMALLEST_TOOTH_MM2 = 10.0

_MATCHING_IOU = 0.6
_DUPLICATE_IOU = 0.3
_CONTAINED_SHARE = 0.7
_PROMPT_SEEDS = 4


@dataclass(frozen=True)
class Survey:
    """One cloud of a scan, and the `centroids` (T, 3) that the detector finds in it. Masks are (T, N), on the CPU."""

    darch: DArch
    cloud: Cloud
    point_area: float
    features: Tensor
    votes: Votes
    centroids: Tensor

    @staticmethod
    @torch.no_grad()
    def of(darch: DArch, region: Region) -> "Survey":
        cloud = region.sample(np.random.default_rng(0))
        # The mirror image is a second opinion that costs no second sample.
        features = torch.stack([cloud.features, mirrored(cloud.features)]).to(next(darch.parameters()).device)
        votes, proposals = darch.detector(features, darch.config)
        centroids = proposals.centroids[0, proposals.kept()[0]].cpu()
        return Survey(darch, cloud, region.area / len(cloud.faces), features, votes, centroids)

    def instances(self, expected: Tensor | None = None) -> Tensor:
        """A mask for each tooth: around the detected centroids, and around the `expected` masks that none matches."""
        first = self._distinct(self._masks(self.centroids, mirror=False))
        if expected is not None:
            missed = expected[(_overlaps(expected, first)[0] < _MATCHING_IOU).all(1)]
            first = self._distinct(torch.cat([first, self._masks(self.centers(missed), mirror=False)]))
        return self._distinct(self._recentred(first))

    def tooth_at(self, point: Tensor) -> Tensor:
        """The mask (N,) of the tooth that `point` (3,) lies on or in."""
        # Near a contact the closest seed may be on the next tooth, so several seeds' votes are tried.
        seeds = (self.votes.seeds[0].cpu() - point).norm(dim=1).topk(_PROMPT_SEEDS, largest=False).indices
        masks = self._masks(self.votes.positions[0].cpu()[seeds], mirror=False)
        nearest = (self.cloud.features[:, POSITION] - point).norm(dim=1).argmin()
        return self._recentred(masks[masks[:, nearest].argmax(), None])[0]

    def centers(self, masks: Tensor) -> Tensor:
        inside = (masks > 0.5).float()
        return inside @ self.cloud.features[:, POSITION] / inside.sum(1, keepdim=True).clamp_min(1)

    @staticmethod
    def with_gingiva(masks: Tensor) -> Tensor:
        """(N, 1 + T). The largest column is a point's most probable patch if that is above 0.5, and else column 0."""
        columns = pad(masks.T, (1, 0))
        columns[:, 0] = 1 - columns.amax(1)
        return columns

    def _recentred(self, masks: Tensor) -> Tensor:
        """The mean with a second patch, cropped from the mirror image around the first mask's own centre."""
        return (masks + self._masks(self.centers(masks), mirror=True)) / 2

    @torch.no_grad()
    def _masks(self, centroids: Tensor, *, mirror: bool) -> Tensor:
        if len(centroids) == 0:
            return torch.zeros(0, len(self.cloud.faces))
        side = slice(1, 2) if mirror else slice(0, 1)
        centroids = (mirrored(centroids) if mirror else centroids).to(self.features.device)
        patches = self.darch.segmentor(
            self.features[side], Votes(*(part[side] for part in self.votes)), centroids[None]
        )
        return patches.masks(len(self.cloud.faces))[0].cpu()

    def _distinct(self, masks: Tensor) -> Tensor:
        """Without tiny masks, and without those that repeat a more certain one."""
        (iou, contained), sizes = _overlaps(masks, masks), (masks > 0.5).sum(1)
        certainty = masks.square().sum(1) / masks.sum(1).clamp_min(1)
        repeats = (iou > _DUPLICATE_IOU) | (contained > _CONTAINED_SHARE)
        kept: list[int] = []
        for mask in certainty.argsort(descending=True, stable=True).tolist():
            if sizes[mask] * self.point_area >= SMALLEST_TOOTH_MM2 and not repeats[mask, kept].any():
                kept.append(mask)
        return masks[kept]


def _overlaps(rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
    """For each pair of masks, their IoU and the share of the smaller that lies in the larger."""
    rows, columns = (rows > 0.5).float(), (columns > 0.5).float()
    shared, first, second = rows @ columns.T, rows.sum(1, keepdim=True), columns.sum(1)
    return shared / (first + second - shared).clamp_min(1), shared / torch.minimum(first, second).clamp_min(1)
