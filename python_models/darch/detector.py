"""The centroid detector: VoteNet, with clusters of votes picked along the predicted arch."""

from typing import NamedTuple, get_args

import torch
from torch import Tensor, nn
from torch.nn.functional import rms_norm

import toothops
from python_models.darch.arch import ArchPredictor, resampled
from python_models.darch.config import DArchConfig, Sampling, Sizes
from python_models.darch.pointnet import PointNet2, mlp
from python_models.points import FEATURE_COUNT, FEATURE_SCALE, POSITION

_VOTE_MM = 4.0
_CLUSTER_MM = 2.0
_CLUSTER_VOTES = 16
_OFFSET_COST = 5.0  # The paper's beta, with alpha at 1.
_SUPPRESSION_MM = 3.0  # The centroids of crowded lower incisors can be under 4 mm apart.


class Votes(NamedTuple):
    """Each of the `seeds` (B, M, 3) on the surface votes for the centroid at its row of `positions`."""

    seeds: Tensor
    seed_features: Tensor
    positions: Tensor
    features: Tensor


class Proposals(NamedTuple):
    """The picked votes, `clusters` (B, Q, 3), the `centroids` that they propose, and confidence `logits` (B, Q)."""

    clusters: Tensor
    centroids: Tensor
    logits: Tensor

    def kept(self) -> Tensor:
        """(B, Q): confident, and with no better proposal close by."""
        return toothops.suppress(self.centroids, self.logits, _SUPPRESSION_MM) & (self.logits > 0)


class Voter(nn.Module):
    """forward(features (B, N, 15)) -> Votes."""

    feature_scale: Tensor

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        inputs = FEATURE_COUNT if sizes.shape_features else 3
        self.register_buffer("feature_scale", torch.tensor(FEATURE_SCALE[:inputs]), persistent=False)
        self.backbone = PointNet2(inputs, sizes.backbone)
        width = self.backbone.out_channels
        self.vote = nn.Sequential(mlp(width, (width, width)), nn.Linear(width, 3 + width))

    def forward(self, features: Tensor) -> Votes:
        inputs = features[..., : len(self.feature_scale)] * self.feature_scale
        seeds, seed_features = self.backbone(features[..., POSITION], inputs)
        offsets, residuals = self.vote(seed_features).to(seeds.dtype).tensor_split([3], -1)
        vote_features = rms_norm(seed_features + residuals, residuals.shape[-1:])
        return Votes(seeds, seed_features, seeds + _VOTE_MM * offsets, vote_features)


class ProposalHead(nn.Module):
    """forward(votes, picked (B, Q)) -> Proposals."""

    def __init__(self, channels: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.members = mlp(3 + channels, widths)
        self.head = nn.Sequential(mlp(widths[-1] + 1, widths[-2:]), nn.Linear(widths[-1], 4))

    def forward(self, votes: Votes, picked: Tensor) -> Proposals:
        clusters = toothops.gather(votes.positions, picked)
        groups = toothops.group_votes(clusters, votes.positions, votes.features, _CLUSTER_MM, _CLUSTER_VOTES)
        present = (groups.index >= 0).unsqueeze(-1).to(clusters.dtype)
        pooled = (self.members(groups.values) * present).amax(2)
        offsets, logits = self.head(torch.cat([pooled, present.mean(2)], -1)).to(clusters.dtype).tensor_split([3], -1)
        return Proposals(clusters, clusters + offsets, logits[..., 0])


def sample_along_arch(votes: Votes, arch: Tensor) -> Tensor:
    """Arch-aware point sampling: a distinct vote for each arch point, near it and cast from near its own seed."""
    distances = (arch[:, :, None] - votes.positions[:, None]).norm(dim=-1)
    travelled = (votes.positions - votes.seeds).norm(dim=-1)
    return toothops.assign((distances + _OFFSET_COST * travelled[:, None]).detach())


class Detector(nn.Module):
    """forward(features (B, N, 15), config) -> (Votes, Proposals). Each way of sampling has its own proposal head."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.voter = Voter(sizes)
        self.channels = self.voter.backbone.out_channels
        self.arch = ArchPredictor(self.channels)
        self.heads = nn.ModuleDict(
            {name: ProposalHead(self.channels, sizes.proposal_widths) for name in get_args(Sampling)}
        )

    def forward(self, features: Tensor, config: DArchConfig) -> tuple[Votes, Proposals]:
        votes = self.voter(features)
        return votes, self.propose(votes, config)

    def propose(self, votes: Votes, config: DArchConfig) -> Proposals:
        if config.sampling == "fps":
            picked = toothops.farthest_point_sample(votes.positions.detach(), config.proposals)
        else:
            arch = getattr(self.arch(votes.positions, votes.features), config.arch)
            picked = sample_along_arch(votes, resampled(arch, config.proposals))
        return self.heads[config.sampling](votes, picked)
