"""Neighbour searches by sorting all pairs."""

import math

import torch
from torch import Tensor

from toothops.reference.gather import gather
from toothops.reference.points import promote, squared_distance, within_length
from toothops.results import Groups, Neighbors


def knn(
    queries: Tensor,
    points: Tensor,
    k: int,
    *,
    query_lengths: Tensor | None = None,
    point_lengths: Tensor | None = None,
) -> Neighbors:
    return _search(queries, points, math.inf, k, "nearest", query_lengths, point_lengths)


def knn_graph(points: Tensor, k: int, *, lengths: Tensor | None = None, include_self: bool = True) -> Neighbors:
    return _search(points, points, math.inf, k, "nearest", lengths, lengths, include_self)


def ball_query(
    queries: Tensor,
    points: Tensor,
    radius: float,
    k: int,
    *,
    order: str = "index",
    query_lengths: Tensor | None = None,
    point_lengths: Tensor | None = None,
) -> Neighbors:
    return _search(queries, points, radius, k, order, query_lengths, point_lengths)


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
    centers, votes, features = promote(centers, votes, features)
    index = ball_query(centers, votes, radius, k, query_lengths=center_lengths, point_lengths=vote_lengths).index
    return Groups(torch.cat([_offsets(centers, votes, index), gather(features, index)], dim=3), index)


def to_edge_index(neighbors: Neighbors, *, point_count: int | None = None) -> Tensor:
    index = neighbors.index
    batch, query_count, _ = index.shape
    clouds = torch.arange(batch, device=index.device).view(batch, 1, 1)
    sources = index + clouds * (query_count if point_count is None else point_count)
    targets = torch.arange(batch * query_count, device=index.device).view(batch, query_count, 1).expand_as(index)
    return torch.stack([sources[index >= 0], targets[index >= 0]])


def _offsets(queries: Tensor, points: Tensor, index: Tensor) -> Tensor:
    return torch.where((index >= 0).unsqueeze(3), gather(points, index) - queries.unsqueeze(2), 0)


def _search(
    queries: Tensor,
    points: Tensor,
    radius: float,
    k: int,
    order: str,
    query_lengths: Tensor | None,
    point_lengths: Tensor | None,
    include_self: bool = True,
) -> Neighbors:
    queries, points = promote(queries, points)
    distances = squared_distance(queries.detach().unsqueeze(2), points.detach().unsqueeze(1))
    allowed = distances < distances.new_tensor(radius * radius)  # never true of NaN or inf
    allowed &= within_length(queries, query_lengths).unsqueeze(2) & within_length(points, point_lengths).unsqueeze(1)
    if not include_self:
        allowed &= ~torch.eye(points.shape[1], dtype=torch.bool, device=points.device)
    rank = torch.where(allowed, distances if order == "nearest" else 0, torch.inf)
    rank, index = torch.nn.functional.pad(rank, (0, k), value=torch.inf).sort(dim=2, stable=True)
    index = torch.where(rank[..., :k].isfinite(), index[..., :k], -1)
    offsets = _offsets(queries, points, index)
    return Neighbors(index, torch.where(index >= 0, squared_distance(offsets, torch.zeros_like(offsets)), torch.inf))
