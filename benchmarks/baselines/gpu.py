"""Peers that need a GPU. Each builds its index in the timed call; inputs are put in its layout beforehand."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from benchmarks.baselines import sampling, search
from benchmarks.cases import Case, Contender

Call = Callable[[], Any]


@dataclass(frozen=True)
class Foreign:
    """An answer in a peer's own form. Only the check calls `cpu`, so the conversion is not timed."""

    cpu: Callable[[], Tensor]

    def __getitem__(self, rows: Any) -> Tensor:
        return self.cpu()[rows]


def flashlib_knn(queries: Tensor, points: Tensor, k: int) -> Call:
    from flashlib import flash_knn

    return partial(flash_knn, queries, points, k, return_distances=False)


def cupy_knn(queries: Tensor, points: Tensor, k: int, radius: float | None = None, order: str = "") -> Call:
    """It has only the nearest order. Preparing compiles its kernel, so that is not timed."""
    import cupy
    from cupy_knn import LBVHIndex

    tree = LBVHIndex()
    tree.prepare_knn_default(k, radius)
    clouds = [(cupy.from_dlpack(asked), cupy.from_dlpack(cloud)) for asked, cloud in zip(queries, points, strict=True)]

    def run() -> Foreign:
        found = []
        for asked, cloud in clouds:
            tree.build(cloud)
            found.append(tree.query_knn(asked)[0])
        return Foreign(lambda: torch.from_numpy(cupy.stack(found).get().astype("int64")))

    return run


def pytorch3d_knn(queries: Tensor, points: Tensor, k: int) -> Call:
    from pytorch3d.ops import knn_points

    return lambda: knn_points(queries, points, K=k).idx


def pytorch3d_ball(queries: Tensor, points: Tensor, k: int, radius: float, order: str) -> Call:
    from pytorch3d.ops import ball_query

    return lambda: ball_query(queries, points, K=k, radius=radius, return_nn=False).idx


def pytorch3d_fps(points: Tensor, count: int) -> Call:
    from pytorch3d.ops import sample_farthest_points

    return lambda: sample_farthest_points(points, K=count)[1]


def _packed(clouds: Tensor) -> tuple[Tensor, Tensor]:
    """All the rows, and the cloud that each belongs to."""
    return clouds.flatten(0, 1), torch.arange(len(clouds), device=clouds.device).repeat_interleave(clouds.shape[1])


def rows_of_edges(edges: Tensor, batch: int, queries: int, points: int, k: int) -> Tensor:
    """torch_cluster's (query, point) pairs, numbered through the batch and sorted by query, as `(B, Q, k)`."""
    query, point = edges.cpu()
    index = torch.full((batch * queries, k), -1)
    index[query, torch.arange(len(query)) - torch.searchsorted(query, query)] = point % points
    return index.view(batch, queries, k)


def cluster_search(queries: Tensor, points: Tensor, k: int, radius: float | None = None, order: str = "") -> Call:
    import torch_cluster

    (x, batch_x), (y, batch_y) = _packed(points), _packed(queries)
    if radius is None:
        find = partial(torch_cluster.knn, x, y, k, batch_x, batch_y)
    else:
        find = partial(torch_cluster.radius, x, y, radius, batch_x, batch_y, max_num_neighbors=k)
    return lambda: Foreign(partial(rows_of_edges, find(), len(queries), queries.shape[1], points.shape[1], k))


def cluster_fps(points: Tensor, count: int) -> Call:
    import torch_cluster

    (rows, clouds), size = _packed(points), points.shape[1]
    ratio = (count - 0.5) / size  # it rounds ratio * size up

    def run() -> Foreign:
        chosen = torch_cluster.fps(rows, clouds, ratio, random_start=False)
        return Foreign(lambda: chosen.cpu().view(len(points), count) % size)

    return run


def pointnet2_three_nn(queries: Tensor, points: Tensor, k: int) -> Call:
    from pointnet2_ops import pointnet2_utils

    return lambda: pointnet2_utils.three_nn(queries, points)[1]


def without_repeats(index: Tensor) -> Tensor:
    """pointnet2_ops pads a ball with its first point. An empty ball cannot be told from one that holds point 0."""
    index = index.cpu().long()
    return torch.cat([index[..., :1], torch.where(index[..., 1:] == index[..., :1], -1, index[..., 1:])], dim=2)


def pointnet2_ball(queries: Tensor, points: Tensor, k: int, radius: float, order: str) -> Call:
    from pointnet2_ops import pointnet2_utils

    return lambda: Foreign(partial(without_repeats, pointnet2_utils.ball_query(radius, k, points, queries)))


def pointnet2_fps(points: Tensor, count: int) -> Call:
    from pointnet2_ops import pointnet2_utils

    return partial(pointnet2_utils.furthest_point_sample, points, count)


def torch_fps(points: Tensor, count: int) -> Call:
    """With its checks off, which is its fastest form."""
    from torch_fps import farthest_point_sampling

    valid = points.new_ones(points.shape[:2], dtype=torch.bool)
    return partial(
        farthest_point_sampling, points, valid, count, random_start=False, validate=False, assume_finite=True
    )


def quickfps(points: Tensor, count: int) -> Call:
    return partial(sampling.tuned_quickfps(points, count), points, count)


def compiled(function: Callable[..., Tensor]) -> Callable[..., Call]:
    """For a search of (queries, points, k) and perhaps a radius; a ball's order is dropped."""
    return lambda *arguments: partial(torch.compile(function, dynamic=False), *arguments[:4])


def compiled_fps(points: Tensor, count: int) -> Call:
    """One sample is compiled; the whole loop would unroll."""

    @torch.compile(dynamic=False)
    def advance(nearest: Tensor, latest: Tensor) -> tuple[Tensor, Tensor]:
        sample = points.gather(1, latest.view(-1, 1, 1).expand(-1, 1, 3))
        nearest = torch.minimum(nearest, (points - sample).square().sum(2))
        return nearest, nearest.argmax(1)

    def run() -> Tensor:
        nearest = points.new_full(points.shape[:2], torch.inf)
        chosen = [points.new_zeros(len(points), dtype=torch.int64)]
        for _ in range(count - 1):
            nearest, latest = advance(nearest, chosen[-1])
            chosen.append(latest)
        return torch.stack(chosen, dim=1)

    return run


def _pairs(case: Case) -> int:
    return case.batch * case.queries * case.points


def _scans_quickly(case: Case) -> bool:
    return _pairs(case) <= 5e10


def _compiles_quickly(case: Case) -> bool:
    """The loop over pieces of 2^28 pairs unrolls."""
    return case.tier == "paper" and _pairs(case) <= 2**32


def _fits_a_thread(case: Case) -> bool:
    """These libraries keep a query's list in one thread, which takes seconds at large k. torch_cluster stops at 100."""
    return case.k <= 100


def _few_passes(case: Case) -> bool:
    """One block reads the whole cloud for every sample."""
    return case.points * case.count <= 4e9


def _peer(name: str, module: str, make: Callable[..., Call], *conditions: Callable[[Case], bool]) -> Contender:
    return Contender(name, make, ("cuda",), module, lambda case, _: all(holds(case) for holds in conditions))


KNN = [
    _peer("flashlib", "flashlib", flashlib_knn, _scans_quickly, lambda case: case.k <= 128),
    _peer("cupy-knn", "cupy_knn", cupy_knn, _fits_a_thread, lambda case: case.channels == 3),
    _peer("pytorch3d", "pytorch3d", pytorch3d_knn, _scans_quickly, _fits_a_thread),
    _peer("torch_cluster", "torch_cluster", cluster_search, _scans_quickly, _fits_a_thread),
    _peer("pointnet2_ops", "pointnet2_ops", pointnet2_three_nn, lambda case: case.channels == case.k == 3),
    _peer("torch.compile", "torch", compiled(search.torch_knn), _compiles_quickly),
]
BALL = [
    _peer("cupy-knn", "cupy_knn", cupy_knn, _fits_a_thread),
    _peer("pytorch3d", "pytorch3d", pytorch3d_ball, _scans_quickly),
    _peer("torch_cluster", "torch_cluster", cluster_search, _scans_quickly),
    _peer("pointnet2_ops", "pointnet2_ops", pointnet2_ball, _scans_quickly),
    _peer("torch.compile", "torch", compiled(search.torch_ball), _compiles_quickly),
]
FPS = [
    _peer("torch-fps", "torch_fps", torch_fps, _few_passes),
    _peer("torch-quickfps on CUDA", "torch_quickfps", quickfps),
    _peer("pytorch3d", "pytorch3d", pytorch3d_fps, _few_passes),
    _peer("torch_cluster", "torch_cluster", cluster_fps, _few_passes),
    _peer("pointnet2_ops", "pointnet2_ops", pointnet2_fps, _few_passes),
    _peer("torch.compile", "torch", compiled_fps, lambda case: case.tier == "paper"),
]
