"""Assignment and non-maximum suppression."""

import torch
from torch import Tensor
from torch.testing import assert_close

import toothops
from benchmarks import inputs
from benchmarks.baselines import selection
from benchmarks.cases import OURS, Case, Contender, called, contest
from benchmarks.conftest import Measure
from toothops.profiling import cost


def assign_case(tier: str, kind: str, batch: int, rows: int, columns: int) -> Case:
    sizes = {"kind": kind, "batch": batch, "rows": rows, "columns": columns}
    return Case("Assignment", f"{kind}, {batch} x {rows:,} x {columns:,}", tier, sizes)


def suppress_case(tier: str, batch: int, count: int, radius: float) -> Case:
    sizes = {"batch": batch, "count": count, "radius": radius}
    return Case("Suppression", f"scan, {batch} x {count:,}, r={radius}", tier, sizes)


ASSIGN_CASES = [
    assign_case("tiny", "scan", 2, 8, 64),
    assign_case("paper", "scan", 1, 32, 1024),
    assign_case("paper", "scan", 8, 32, 1024),
    assign_case("sweep", "scan", 64, 16, 32),
    assign_case("sweep", "scan", 1, 256, 256),
    assign_case("sweep", "cube", 1, 2048, 2048),
    assign_case("sweep", "duplicates", 1, 1000, 1000),
    assign_case("sweep", "scan", 1, 32, 100_000),
]
SUPPRESS_CASES = [
    suppress_case("tiny", 2, 32, 5),
    suppress_case("paper", 1, 32, 5),
    suppress_case("paper", 8, 256, 5),
    suppress_case("sweep", 1, 256, 5),
    suppress_case("sweep", 64, 32, 5),
    suppress_case("sweep", 1, 10_000, 5),
    suppress_case("sweep", 1, 100_000, 0.5),
]
ASSIGN = [Contender(OURS, called(toothops.assign)), Contender("scipy", called(selection.scipy_assign))]
SUPPRESS = [
    Contender(OURS, called(toothops.suppress)),
    Contender("numpy", called(selection.numpy_suppress), suits=lambda case, _: case.count <= 10_000),
    Contender("numpy, all pairs", called(selection.matrix_suppress), suits=lambda case, _: case.count <= 1000),
    Contender("scipy", called(selection.tree_suppress)),
    Contender("PyTorch", called(selection.torch_suppress), suits=lambda case, _: case.count <= 1000),
]


@contest(ASSIGN_CASES, ASSIGN)
def test_assign(measure: Measure, device: torch.device, case: Case, contender: Contender) -> None:
    """The costs are the distances between two clouds."""
    distances = torch.cdist(
        inputs.cloud(case.kind, case.batch, case.rows, 1), inputs.cloud(case.kind, case.batch, case.columns)
    )

    def total(index: Tensor) -> Tensor:
        assert all(len(chosen.unique()) == case.rows for chosen in index)
        return distances.double().gather(2, index.cpu().unsqueeze(2)).sum(1)

    measure(
        contender.make(distances.to(device)),
        lambda index: assert_close(total(index), total(selection.scipy_assign(distances)), rtol=1e-12, atol=0),
        cost.assignment(case.batch, case.rows, case.columns),
    )


@contest(SUPPRESS_CASES, SUPPRESS)
def test_suppress(measure: Measure, device: torch.device, case: Case, contender: Contender) -> None:
    centers, scores = inputs.cloud("scan", case.batch, case.count), torch.rand(case.batch, case.count)

    def check(keep: Tensor) -> None:
        # The best centres' fates do not depend on the rest, and the reference is too slow for all.
        best = scores.argsort(dim=1, descending=True, stable=True)[:, :2000]
        expected = toothops.reference.suppress(toothops.gather(centers, best), scores.gather(1, best), case.radius)
        assert keep.cpu().gather(1, best).equal(expected)

    run = contender.make(centers.to(device), scores.to(device), case.radius)
    measure(run, check, cost.suppression(case.batch, case.count))
