"""Non-maximum suppression by distance."""

import torch
from torch import Tensor

from toothops.extension import kernels
from toothops.ops.arguments import Arguments, at_least_3d
from toothops.ops.transforms import transformable

_suppress = transformable(kernels.suppress.default)


def suppress(centers: Tensor, scores: Tensor, radius: float) -> Tensor:
    """`(B, Q)` booleans: which of `centers` `(B, Q, C)` have no better kept centre strictly within `radius`.

    Centres are taken by descending `scores` `(B, Q)`, and then by index. One whose position is not finite or whose
    score is NaN is never kept, and suppresses nothing.
    """
    check = Arguments("suppress")
    check.floats("centers", centers, "BQC")
    check.floats("scores", scores, "BQ")
    radius = check.number("radius", radius)
    centers, scores = check.promoted(centers.detach()), check.promoted(scores.detach())
    return _suppress(at_least_3d(centers), scores, radius * radius)


@torch.library.register_fake("toothops::suppress")
def _(centers: Tensor, scores: Tensor, sq_radius: float) -> Tensor:
    return scores.new_empty(scores.shape, dtype=torch.bool)
