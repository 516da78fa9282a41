"""Vote grouping."""

from typing import Any

import torch
from torch import Tensor

from toothops.extension import kernels
from toothops.ops.arguments import Arguments
from toothops.ops.gather import scatter
from toothops.ops.neighbors import search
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
    index, _ = search(
        centers.detach(),
        votes.detach(),
        check.per_cloud("center_lengths", center_lengths),
        check.per_cloud("vote_lengths", vote_lengths),
        check.count("k", k, 1),
        radius=check.number("radius", radius),
        by_index=True,
    )
    return Groups(kernels.group_votes.default(centers, votes, features, index), index)


@torch.library.register_fake("toothops::group_votes")
def _(centers: Tensor, votes: Tensor, features: Tensor, index: Tensor) -> Tensor:
    return votes.new_empty((*index.shape, 3 + features.shape[2]))


def _save_index(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(inputs[3])
    ctx.vote_count = inputs[1].shape[1]


def _gradient(ctx: Any, grad: Tensor) -> Any:
    (index,) = ctx.saved_tensors
    per_vote = scatter(grad.flatten(1, 2), index.flatten(1), ctx.vote_count)
    grad_centers = None
    if ctx.needs_input_grad[0]:
        grad_centers = -torch.where((index >= 0).unsqueeze(3), grad[..., :3], 0).sum(2)
    return grad_centers, per_vote[..., :3], per_vote[..., 3:], None


torch.library.register_autograd("toothops::group_votes", _gradient, setup_context=_save_index)
