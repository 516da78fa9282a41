"""Whether a contender's answer is right."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.testing import assert_close

from toothops import Neighbors, reference
from toothops.reference.points import squared_distance


def assert_same_distances(index: Tensor, queries: Tensor, points: Tensor, expected: Neighbors) -> None:
    """Peers break ties as they like, so only the distances must agree."""
    measured = squared_distance(reference.gather(points, index), queries.unsqueeze(2))
    assert_close(torch.where(index >= 0, measured, torch.inf), expected.sq_dist, rtol=1e-5, atol=0)


def assert_alike(results: Sequence[Tensor], expected: Sequence[Tensor], tolerance: float = 1e-2) -> None:
    """By the norm of the difference, since rounding moves a few winners of a max, and their gradients with them."""
    scale = max(float(tensor.norm()) for tensor in expected)
    for result, wanted in zip(results, expected, strict=True):
        assert (result - wanted).norm() <= tolerance * (wanted.norm() + 1e-4 * scale)
