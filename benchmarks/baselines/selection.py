"""Assignment and non-maximum suppression by other libraries. On a GPU they wait for the device, as users' code does."""

from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist
from torch import Tensor

from benchmarks.baselines.search import thread_pool


def scipy_assign(cost: Tensor) -> Tensor:
    """For no more rows than columns. scipy releases the interpreter lock, so large batches go to threads."""
    each: Any = thread_pool().map if len(cost) > 1 and cost.numel() > 2**17 else map
    return torch.from_numpy(np.stack([columns for _, columns in each(linear_sum_assignment, cost.cpu().numpy())]))


def _greedy(centers: Tensor, scores: Tensor, balls_of: Any) -> Tensor:
    """`balls_of(cloud)` gives a function from a centre's number to an index of the centres that it suppresses."""
    keep = np.zeros(scores.shape, bool)
    for cloud, score, kept in zip(centers.cpu().numpy(), scores.cpu().numpy(), keep, strict=True):
        ball, struck = balls_of(cloud), np.zeros(len(cloud), bool)
        for best in np.argsort(-score, kind="stable").tolist():
            if not struck[best]:
                kept[best] = struck[ball(best)] = True
    return torch.from_numpy(keep)


def numpy_suppress(centers: Tensor, scores: Tensor, radius: float) -> Tensor:
    """A row of distances for each kept centre."""
    return _greedy(
        centers, scores, lambda cloud: lambda i: cdist(cloud[i : i + 1], cloud, "sqeuclidean")[0] < radius**2
    )


def matrix_suppress(centers: Tensor, scores: Tensor, radius: float) -> Tensor:
    return _greedy(centers, scores, lambda cloud: (cdist(cloud, cloud, "sqeuclidean") < radius**2).__getitem__)


def tree_suppress(centers: Tensor, scores: Tensor, radius: float) -> Tensor:
    def balls_of(cloud: Any) -> Any:
        tree = cKDTree(cloud, balanced_tree=False, compact_nodes=False)
        return lambda i: tree.query_ball_point(cloud[i], radius)

    return _greedy(centers, scores, balls_of)


def torch_suppress(centers: Tensor, scores: Tensor, radius: float) -> Tensor:
    """The whole batch at once: what no kept centre beats is kept, until nothing changes."""
    rank = scores.argsort(dim=1, descending=True, stable=True).argsort(1)
    near = torch.cdist(centers, centers, compute_mode="donot_use_mm_for_euclid_dist") < radius
    beaten_by = (near & (rank.unsqueeze(1) < rank.unsqueeze(2))).float()
    keep = torch.ones_like(scores, dtype=torch.bool)
    while not keep.equal(keep := (beaten_by @ keep.unsqueeze(2).float()).squeeze(2) == 0):
        pass
    return keep
