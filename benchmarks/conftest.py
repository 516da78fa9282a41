"""Chooses the benchmarks, times them, and writes the results file that report.py reads."""

import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pytest
import torch

from benchmarks import inputs, machine, results_file
from benchmarks.cases import OURS, Case, Contender
from toothops.profiling.cost import Cost
from toothops.profiling.timing import Limits, synchronized

ROWS = pytest.StashKey[list[dict[str, Any]]]()
EARLIER = pytest.StashKey[dict[str, Any]]()
Measure = Callable[[Callable[[], Any], Callable[[Any], None], Cost | None], None]


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--device", default="cpu", choices=["cpu", "cuda"])
    parser.addoption("--tiers", default="paper,sweep", help="any of tiny, paper and sweep")
    parser.addoption("--seconds", type=float, default=0.5, help="time to spend repeating each quick call")
    parser.addoption("--results", type=Path, help="the JSON file to write")
    parser.addoption("--merge", action="store_true", help="keep the cases of --results that are not run again")


def pytest_configure(config: pytest.Config) -> None:
    config.stash[ROWS] = []
    machine.keep_freed_memory()
    if config.getoption("merge"):
        if not config.getoption("results"):
            raise pytest.UsageError("--merge needs --results")
        try:
            config.stash[EARLIER] = results_file.read_for_merging(config.getoption("results"), _describe(config))
        except (OSError, ValueError) as error:
            raise pytest.UsageError(f"--merge: {error}") from error


def pytest_collection_modifyitems(config: pytest.Config, items: list[Any]) -> None:
    tiers, device = config.getoption("tiers").split(","), config.getoption("device")
    pairs = [(item, item.callspec.params["case"], item.callspec.params["contender"]) for item in items]
    items[:] = [item for item, case, contender in pairs if case.tier in tiers and contender.runs(case, device)]


@pytest.fixture
def device(request: pytest.FixtureRequest) -> torch.device:
    torch.manual_seed(0)
    torch.compiler.reset()
    return torch.device(request.config.getoption("device"))


@pytest.fixture
def measure(
    request: pytest.FixtureRequest, benchmark: Any, device: torch.device, case: Case, contender: Contender
) -> Measure:
    """measure(run, check, cost). A wrong answer fails toothops; a peer's is recorded, and it is timed all the same."""

    def timed(run: Callable[[], Any], check: Callable[[Any], None], cost: Cost | None) -> None:
        run, right = synchronized(run, device), True
        try:
            check(run())
        except AssertionError:
            if contender.name.startswith(OURS):
                raise
            right = False
        start = time.perf_counter()
        peak = machine.peak_bytes(run, device)
        seconds = time.perf_counter() - start
        benchmark.group = f"{case.work}: {case.label}"
        least_rounds = 5 if seconds < 1 else 3 if seconds < 5 else 1
        benchmark.pedantic(
            run, rounds=max(least_rounds, min(round(request.config.getoption("seconds") / seconds), 500))
        )
        times = benchmark.stats.stats
        row = {"work": case.work, "case": case.label, "tier": case.tier, "contender": contender.name, "right": right}
        row |= {"ms": _short(times.min * 1e3), "median_ms": _short(times.median * 1e3), "rounds": times.rounds}
        row |= {"peak_mb": _short(peak / 1e6)} | (asdict(cost) if cost and contender.name == OURS else {})
        request.config.stash[ROWS].append(row)

    return timed


def _short(value: float) -> float:
    return float(f"{value:.4g}")


def _describe(config: pytest.Config) -> dict[str, Any]:
    return machine.describe(torch.device(config.getoption("device"))) | {"surface": inputs.surface_source()}


def pytest_sessionfinish(session: pytest.Session) -> None:
    config = session.config
    path, rows = config.getoption("results"), config.stash[ROWS]
    if path and rows and config.getoption("merge"):
        earlier = config.stash[EARLIER]
        results_file.write(path, earlier["machine"], results_file.merged(earlier["rows"], rows))
    elif path and rows:
        limits = Limits.measure(torch.device(config.getoption("device")))
        results_file.write(path, _describe(config) | {"limits": asdict(limits)}, rows)
