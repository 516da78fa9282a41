"""Every op and layer again, in short plain PyTorch. This is the specification: slow, and it checks no arguments."""

from toothops.reference.assign import assign
from toothops.reference.fps import farthest_point_sample
from toothops.reference.gather import gather, interpolate
from toothops.reference.layers import EdgeConv, GlobalPool, SetAbstraction
from toothops.reference.mats_loss import mats_loss
from toothops.reference.neighbors import ball_query, group_votes, knn, knn_graph, to_edge_index
from toothops.reference.suppress import suppress

__all__ = [
    "EdgeConv",
    "GlobalPool",
    "SetAbstraction",
    "assign",
    "ball_query",
    "farthest_point_sample",
    "gather",
    "group_votes",
    "interpolate",
    "knn",
    "knn_graph",
    "mats_loss",
    "suppress",
    "to_edge_index",
]
