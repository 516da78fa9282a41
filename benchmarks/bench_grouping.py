"""Vote grouping, gather and interpolate, forward and backward."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import toothops
from benchmarks import inputs
from benchmarks.baselines import layers, search
from benchmarks.cases import OURS, Case, Contender, contest
from benchmarks.checks import assert_alike
from benchmarks.conftest import Measure
from toothops.profiling import cost
from toothops.profiling.workloads import with_backward


def cases(work: str, *shapes: tuple[str, int, int, int, int, int]) -> list[Case]:
    names = ("batch", "queries", "points", "k", "channels")
    label = "{} x {:,} in {:,}, k={}, {} channels"
    return [Case(work, label.format(*sizes), tier, dict(zip(names, sizes, strict=True))) for tier, *sizes in shapes]


VOTE_CASES = cases(
    "Vote grouping",
    ("tiny", 2, 8, 256, 4, 8),
    ("paper", 8, 256, 1024, 16, 256),
    ("paper", 2, 32, 1024, 16, 256),
    ("sweep", 1, 16, 256, 8, 16),
    ("sweep", 2, 2048, 16_000, 64, 3),
)
GATHER_CASES = cases(
    "Gather",
    ("tiny", 2, 8, 256, 4, 8),
    ("sweep", 1, 256, 256, 8, 32),
    ("sweep", 2, 10_000, 10_000, 20, 3),
    ("sweep", 2, 10_000, 10_000, 20, 64),
)
INTERPOLATE_CASES = cases(
    "Interpolate",
    ("tiny", 2, 8, 256, 3, 8),
    ("sweep", 1, 256, 64, 3, 32),
    ("sweep", 1, 200_000, 16_000, 3, 33),
    ("sweep", 8, 1024, 256, 3, 256),
)


def torch_votes(centers: Tensor, votes: Tensor, features: Tensor, radius: float, k: int) -> Tensor:
    return layers.group(centers, votes, features, search.torch_ball(centers.detach(), votes.detach(), k, radius))


def contenders(ours: Callable[..., Any], tuned: Callable[..., Any]) -> list[Contender]:
    return [Contender(OURS, partial(partial, ours)), Contender("tuned PyTorch", partial(partial, tuned))]


def make_inputs(case: Case, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    queries, points = inputs.cloud("scan", case.batch, case.queries, 1), inputs.cloud("scan", case.batch, case.points)
    features = torch.randn(case.batch, case.points, case.channels, device=device)
    return queries.to(device, copy=True), points.to(device, copy=True), features


def race(
    measure: Measure, ours: Callable[[], Tensor], reference: Callable[[], Tensor], leaves: Any, least: cost.Cost
) -> None:
    measure(
        with_backward(ours, leaves), lambda results: assert_alike(results, with_backward(reference, leaves)()), least
    )


@contest(VOTE_CASES, contenders(lambda *given: toothops.group_votes(*given).values, torch_votes))
def test_group_votes(measure: Measure, device: torch.device, case: Case, contender: Contender) -> None:
    leaves = make_inputs(case, device)
    given = (*leaves, 5.0, case.k)
    least = cost.gathering(case.batch, case.queries, case.points, 3 + case.channels, case.k)
    race(measure, contender.make(*given), lambda: toothops.reference.group_votes(*given).values, leaves, least)


@contest(GATHER_CASES, contenders(toothops.gather, layers.gather))
def test_gather(measure: Measure, device: torch.device, case: Case, contender: Contender) -> None:
    queries, points, values = make_inputs(case, device)
    given = (values, toothops.knn(queries, points, case.k).index)
    least = cost.gathering(case.batch, case.queries, case.points, case.channels, case.k)
    race(measure, contender.make(*given), partial(toothops.reference.gather, *given), [values], least)


@contest(INTERPOLATE_CASES, contenders(toothops.interpolate, layers.interpolate))
def test_interpolate(measure: Measure, device: torch.device, case: Case, contender: Contender) -> None:
    queries, points, values = make_inputs(case, device)
    given = (values, toothops.knn(queries, points, case.k))
    least = cost.gathering(case.batch, case.queries, case.points, case.channels, case.k, summed=True)
    race(measure, contender.make(*given), partial(toothops.reference.interpolate, *given), [values], least)
