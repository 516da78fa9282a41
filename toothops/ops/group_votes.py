"""Vote grouping."""

from typing import Any

import torch
from torch import Tensor

from toothops.extension import kernels
from toothops.ops.arguments import Arguments
from toothops.ops.differentiable import traced_as
from toothops.ops.gather import scatter
from toothops.ops.neighbors import ball_index
from toothops.results import Groups


def group_votes(
    centers: Tensor,
    votes: Tensor,
    features: Tensor,
    radius: float,
    k: int,
    *,
    center_lengths: Tensor | None = None,
    vote_lengths: Tensor | None = None,
) -> Groups:
    """The first `k` `votes` `(B, N, 3)` within `radius` of each of `centers` `(B, Q, 3)`.

    Each slot holds the vote's offset from the centre, then its row of `features` `(B, N, C)`.
    """
    check = Arguments("group_votes")
    check.floats("centers", centers, "BQ3")
    check.floats("votes", votes, "BN3")
    check.floats("features", features, "BNC")
    centers, votes, features = check.promoted(centers), check.promoted(votes), check.promoted(features)
    lengths = check.per_cloud("center_lengths", center_lengths), check.per_cloud("vote_lengths", vote_lengths)
    index = ball_index(centers, votes, *lengths, check.number("radius", radius), check.count("k", k, 1))
    return Groups(_group(centers, votes, features, index), index)


@torch.library.register_fake("toothops::group_votes")
def _(centers: Tensor, votes: Tensor, features: Tensor, index: Tensor) -> Tensor:
    return votes.new_empty((*index.shape, 3 + features.shape[2]))


class _Group(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, centers: Tensor, votes: Tensor, features: Tensor, index: Tensor) -> Tensor:
        ctx.save_for_backward(index)
        ctx.vote_count = votes.shape[1]
        return kernels.group_votes.default(centers, votes, features, index)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (index,) = ctx.saved_tensors
        grad_centers = None
        if ctx.needs_input_grad[0]:
            # Scattering each slot to its own centre skips the padding, and beats a masked sum of three columns.
            rows = torch.arange(index.shape[1], device=index.device).unsqueeze(1)
            grad_centers = -scatter(grad[..., :3], torch.where(index >= 0, rows, index), index.shape[1])
        return grad_centers, *scatter(grad, index, ctx.vote_count).tensor_split([3], dim=2), None


_group = traced_as("groups(Tensor centers, Tensor votes, Tensor features, Tensor index) -> Tensor", _Group.apply)
