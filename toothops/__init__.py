"""Exact point-cloud ops for PyTorch, on hand-written CUDA and SIMD CPU kernels. Tensors are `(B, N, C)`."""

from toothops import nn, packed, reference, tuning
from toothops.info import __version__, build_info
from toothops.ops.assign import assign
from toothops.ops.fps import farthest_point_sample
from toothops.ops.gather import gather
from toothops.ops.group_votes import group_votes
from toothops.ops.interpolate import interpolate
from toothops.ops.mats_loss import mats_loss
from toothops.ops.neighbors import ball_query, knn, knn_graph, to_edge_index
from toothops.ops.suppress import suppress
from toothops.results import Groups, MatsLoss, Neighbors

__all__ = [
    "Groups",
    "MatsLoss",
    "Neighbors",
    "__version__",
    "assign",
    "ball_query",
    "build_info",
    "farthest_point_sample",
    "gather",
    "group_votes",
    "interpolate",
    "knn",
    "knn_graph",
    "mats_loss",
    "nn",
    "packed",
    "reference",
    "suppress",
    "to_edge_index",
    "tuning",
]
