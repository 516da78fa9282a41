"""kNN and ball query, index build included."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import toothops
from benchmarks import inputs
from benchmarks.baselines import gpu, search
from benchmarks.cases import OURS, Case, Contender, called, contest
from benchmarks.checks import assert_same_distances
from benchmarks.conftest import Measure
from toothops.profiling import cost


def knn_case(tier: str, kind: str, batch: int, points: int, k: int, queries: int | None = None) -> Case:
    """Without `queries`, a graph."""
    channels = int(kind.split("-")[0]) if "-D" in kind else 3
    label = f"{kind}, {batch} x {f'{queries:,} in ' if queries else ''}{points:,}, k={k}"
    sizes = {"kind": kind, "batch": batch, "points": points, "k": k, "queries": queries or points}
    work = "3-D kNN" if channels == 3 else "Feature kNN"
    return Case(work, label, tier, sizes | {"is_graph": not queries, "channels": channels})


def ball_case(tier: str, kind: str, batch: int, queries: int, points: int, k: int, radius: float, order: str) -> Case:
    label = f"{kind}, {batch} x {queries:,} in {points:,}, k={k}, r={radius}, by {order}"
    sizes = knn_case(tier, kind, batch, points, k, queries).sizes
    return Case("Ball query", label, tier, sizes | {"radius": radius, "order": order})


KNN_CASES = [
    knn_case("tiny", "scan", 2, 256, 8),
    knn_case("tiny", "64-D noise", 1, 256, 8),
    knn_case("paper", "scan", 16, 2048, 20),
    knn_case("paper", "scan", 2, 10_000, 20),
    knn_case("paper", "scan", 1, 200_000, 20),
    knn_case("paper", "scan", 1, 16_000, 3, 200_000),
    knn_case("paper", "scan", 1, 16_000, 2048, 20),
    knn_case("paper", "64-D trained", 1, 10_000, 20),
    knn_case("paper", "64-D noise", 1, 10_000, 20),
    knn_case("paper", "15-D faces", 2, 10_000, 25),
    *(knn_case("sweep", "scan", 1, points, 16) for points in (256, 1000, 10_000, 100_000, 1_000_000)),
    *(knn_case("sweep", "cube", 1, points, 16) for points in (256, 10_000, 1_000_000)),
    *(knn_case("sweep", "duplicates", 1, points, 16) for points in (1000, 100_000)),
    *(knn_case("sweep", "scan", 1, 10_000, k) for k in (3, 64, 128, 512)),
    knn_case("sweep", "scan", 64, 256, 8),
    knn_case("sweep", "cube", 64, 1024, 32),
    knn_case("sweep", "cube", 3, 5000, 2048, 500),
    knn_case("sweep", "scan", 1, 1_000_000, 8, 1000),
    knn_case("sweep", "scan", 1, 100_000, 8, 1),
    knn_case("sweep", "cube", 1, 256, 3, 1_000_000),
    *(
        knn_case("sweep", kind, 1, points, 20)
        for kind in ("64-D trained", "64-D noise")
        for points in (256, 2048, 30_000)
    ),
    knn_case("sweep", "64-D trained", 64, 1024, 20),
    knn_case("sweep", "64-D noise", 1, 10_000, 3, 2000),
    knn_case("sweep", "64-D trained", 1, 10_000, 2048, 200),
    knn_case("sweep", "64-D noise", 1, 50_000, 20, 8),
    knn_case("sweep", "64-D duplicates", 1, 10_000, 20),
    knn_case("sweep", "256-D noise", 1, 4096, 20),
]
BALL_CASES = [
    ball_case("tiny", "scan", 2, 64, 256, 8, 8, "index"),
    *(
        ball_case("paper", "scan", 1, 2048, 16_000, 64, radius, order)
        for radius in (1.5, 4)
        for order in ("index", "nearest")
    ),
    ball_case("sweep", "scan", 1, 64, 256, 16, 8, "index"),
    ball_case("sweep", "scan", 64, 512, 2048, 32, 4, "index"),
    ball_case("sweep", "scan", 1, 100_000, 1_000_000, 32, 0.2, "nearest"),
    ball_case("sweep", "scan", 1, 2048, 100_000, 3, 5, "index"),
    ball_case("sweep", "scan", 1, 2048, 100_000, 16, 1.5, "index"),
    ball_case("sweep", "cube", 4, 4096, 16_000, 16, 2, "nearest"),
    ball_case("sweep", "cube", 1, 256, 50_000, 2048, 10, "index"),
    ball_case("sweep", "duplicates", 1, 2048, 16_000, 64, 4, "index"),
]


def is_low(case: Case, device: str) -> bool:
    return case.channels <= 16


def pairs_fit(case: Case, device: str) -> bool:
    """Brute force is left out where it would take many seconds, far behind the trees."""
    limit = 5e10 if device == "cuda" else 3e8 if case.channels == 3 else 1e9
    return case.batch * case.queries * case.points <= limit


def by_distance(function: Callable[..., Any]) -> Callable[..., Callable[[], Any]]:
    """The trees have only the nearest order, and are timed with it whichever the case asks for."""
    return lambda queries, points, k, radius, order: partial(function, queries, points, k, radius)


TREES = [("scipy", search.scipy_knn), ("napf", search.napf_knn), ("pykdtree", search.pykdtree_knn)]
KNN = [
    Contender(OURS, called(lambda queries, points, k: toothops.knn(queries, points, k).index)),
    *(Contender(name, called(function), ("cpu",), name, is_low) for name, function in TREES),
    Contender("faiss", called(search.faiss_knn), ("cpu",), "faiss", lambda case, _: case.channels > 3),
    Contender("PyTorch", called(search.torch_knn), suits=pairs_fit),
    *gpu.KNN,
]
BALL = [
    Contender(OURS, called(lambda q, p, k, radius, order: toothops.ball_query(q, p, radius, k, order=order).index)),
    *(Contender(name, by_distance(function), ("cpu",), name) for name, function in TREES),
    Contender("PyTorch", by_distance(search.torch_ball), suits=pairs_fit),
    *gpu.BALL,
]


def clouds(case: Case, device: torch.device) -> tuple[Tensor, Tensor]:
    points = inputs.cloud(case.kind, case.batch, case.points).to(device)
    if case.is_graph:
        return points, points
    if case.queries < case.points and case.channels > 3:
        return points[:, : case.queries].clone(), points
    return inputs.cloud(case.kind, case.batch, case.queries, seed=1).to(device), points


def least_cost(case: Case) -> cost.Cost:
    return cost.search(case.batch, case.queries, case.points, case.channels, case.k)


def sample(answer: Any, queries: Tensor, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Some rows of the last cloud's answer, their queries, and that cloud. The reference is too slow for all."""
    rows = torch.linspace(0, queries.shape[1] - 1, 16).long()
    return search.as_index(answer, points.shape[1])[-1:, rows], queries[-1:, rows].cpu(), points[-1:].cpu()


@contest(KNN_CASES, KNN)
def test_knn(measure: Measure, device: torch.device, case: Case, contender: Contender) -> None:
    queries, points = clouds(case, device)

    def check(answer: Any) -> None:
        index, asked, cloud = sample(answer, queries, points)
        assert_same_distances(index, asked, cloud, toothops.reference.knn(asked, cloud, case.k))

    measure(contender.make(queries, points, case.k), check, least_cost(case))


@contest(BALL_CASES, BALL)
def test_ball_query(measure: Measure, device: torch.device, case: Case, contender: Contender) -> None:
    queries, points = clouds(case, device)

    def check(answer: Any) -> None:
        index, asked, cloud = sample(answer, queries, points)
        expected = partial(toothops.reference.ball_query, asked, cloud, case.radius, case.k)
        if contender.name == OURS:
            assert index.equal(expected(order=case.order).index)
        elif not index.equal(expected(order="index").index):
            assert_same_distances(index, asked, cloud, expected(order="nearest"))

    measure(contender.make(queries, points, case.k, case.radius, case.order), check, least_cost(case))
