"""kNN, kNN graph and ball query."""

import math
from typing import Any, Literal

import torch
from torch import Tensor

from toothops.extension import kernels
from toothops.ops.arguments import Arguments, at_least_3d
from toothops.ops.differentiable import traced_as, wants_gradient
from toothops.ops.gather import gather, scatter
from toothops.ops.transforms import transformable
from toothops.results import Neighbors

Order = Literal["index", "nearest"]
ORDERS = ("index", "nearest")

_neighbors = transformable(kernels.neighbors.default)


def knn(
    queries: Tensor,
    points: Tensor,
    k: int,
    *,
    query_lengths: Tensor | None = None,
    point_lengths: Tensor | None = None,
) -> Neighbors:
    """The `k` nearest of `points` `(B, N, C)` to each of `queries` `(B, Q, C)`: exact, by distance and then index."""
    return _search_from("knn", queries, points, math.inf, k, "nearest", query_lengths, point_lengths)


def knn_graph(points: Tensor, k: int, *, lengths: Tensor | None = None, include_self: bool = True) -> Neighbors:
    """Each point's `k` nearest in its own cloud. `include_self=False` drops the point, but not its duplicates."""
    check = Arguments("knn_graph")
    check.floats("points", points, "BNC")
    lengths, k = check.per_cloud("lengths", lengths), check.count("k", k, 1)
    return _search(None, check.promoted(points), None, lengths, k, exclude_self=not include_self)


def ball_query(
    queries: Tensor,
    points: Tensor,
    radius: float,
    k: int,
    *,
    order: Order = "index",
    query_lengths: Tensor | None = None,
    point_lengths: Tensor | None = None,
) -> Neighbors:
    """Up to `k` points strictly within `radius` of each query: the first by index, as PointNet++, or the nearest."""
    return _search_from("ball_query", queries, points, radius, k, order, query_lengths, point_lengths)


def to_edge_index(neighbors: Neighbors, *, point_count: int | None = None) -> Tensor:
    """`(2, E)` as in PyTorch Geometric: row 0 is the neighbour, row 1 the query, and padding is left out.

    Both number the flattened batch, such as `points.flatten(0, 1)`. If the search was between two sets of different
    sizes, give `point_count`, the `N` of its points.
    """
    check = Arguments("to_edge_index")
    index = check.indices("neighbors.index", unpack(check, neighbors).index, "BQk")
    query_count = index.shape[1]
    stride = query_count if point_count is None else check.count("point_count", point_count, 0)
    cloud, query, slot = (index >= 0).nonzero(as_tuple=True)
    neighbor = index[cloud, query, slot]
    if not torch.compiler.is_compiling() and index.shape[0] > 1 and bool((neighbor >= stride).any()):
        raise ValueError(f"to_edge_index: point_count must be above every index, got {stride} for {neighbor.max()}")
    return torch.stack([cloud * stride + neighbor, cloud * query_count + query])


def unpack(check: Arguments, neighbors: Any) -> Neighbors:
    if not isinstance(neighbors, tuple) or len(neighbors) != 2:
        raise TypeError(f"{check.op}: neighbors must be Neighbors(index, sq_dist), got {type(neighbors).__name__}")
    return Neighbors(neighbors[0], neighbors[1])


def ball_index(
    centers: Tensor, points: Tensor, center_lengths: Tensor | None, point_lengths: Tensor | None, radius: float, k: int
) -> Tensor:
    """The index of a ball query in index order, on checked 3-D arguments."""
    clouds = centers.detach(), points.detach()
    return _neighbors(*clouds, center_lengths, point_lengths, k, radius * radius, True, False)[0]


def _search_from(
    op: str,
    queries: Tensor,
    points: Tensor,
    radius: float,
    k: int,
    order: Order,
    query_lengths: Tensor | None,
    point_lengths: Tensor | None,
) -> Neighbors:
    check = Arguments(op)
    check.floats("queries", queries, "BQC")
    check.floats("points", points, "BNC")
    check.choice("order", order, ORDERS)
    is_graph = queries is points and query_lengths is point_lengths
    return _search(
        None if is_graph else check.promoted(queries),
        check.promoted(points),
        check.per_cloud("query_lengths", query_lengths),
        check.per_cloud("point_lengths", point_lengths),
        check.count("k", k, 1),
        radius=check.number("radius", radius),
        by_index=order == "index",
    )


def _search(
    queries: Tensor | None,
    points: Tensor,
    query_lengths: Tensor | None,
    point_lengths: Tensor | None,
    k: int,
    *,
    radius: float = math.inf,
    by_index: bool = False,
    exclude_self: bool = False,
) -> Neighbors:
    """The search on checked arguments. Without queries, the points are their own."""
    ends = (points if queries is None else queries, points)
    differentiable = wants_gradient(*ends)
    if differentiable:
        queries, points = None if queries is None else queries.detach(), points.detach()
    index, sq_dist = _neighbors(
        None if queries is None else at_least_3d(queries),
        at_least_3d(points),
        query_lengths,
        point_lengths,
        k,
        radius * radius,
        by_index,
        exclude_self,
    )
    return Neighbors(index, _attach_gradient(sq_dist, index, *ends) if differentiable else sq_dist)


@torch.library.register_fake("toothops::neighbors")
def _(queries: Tensor | None, points: Tensor, query_lengths: Any, point_lengths: Any, k: int, *_: Any) -> Any:
    shape = (*(points if queries is None else queries).shape[:2], k)
    return points.new_empty(shape, dtype=torch.int64), points.new_empty(shape)


class _Distances(torch.autograd.Function):
    """Gives the search's distances their gradient, at no cost unless it is used."""

    @staticmethod
    def forward(ctx: Any, sq_dist: Tensor, index: Tensor, queries: Tensor, points: Tensor) -> Tensor:
        ctx.save_for_backward(index, queries, points)
        return sq_dist.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        index, queries, points = ctx.saved_tensors
        found = (index >= 0).unsqueeze(3)
        # Both factors are masked: padded slots may have inf in the gradient and NaN in the query.
        offsets = torch.where(found, gather(points, index) - queries.unsqueeze(2), 0)
        pull = 2 * torch.where(found, grad.unsqueeze(3), 0) * offsets
        return None, None, -pull.sum(2), scatter(pull, index, points.shape[1])


_attach_gradient = traced_as(
    "distances(Tensor sq_dist, Tensor index, Tensor queries, Tensor points) -> Tensor", _Distances.apply
)
