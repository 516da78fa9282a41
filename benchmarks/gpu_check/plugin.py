"""The pytest side of workers.py: picks a shard's cases, and reports each as it goes, so that a crash loses only one."""

import faulthandler
import json
import os
import re
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from benchmarks.gpu_check.plan import VARIABLE, Plan

PLAN = Plan(**json.loads(os.environ[VARIABLE]))
REPORTS: list[pytest.TestReport] = []  # of the running case


def _tell(event: str, value: Any) -> None:
    with Path(PLAN.journal).open("a") as journal:
        journal.write(json.dumps([event, value]) + "\n")


def _without_spare_sweeps(items: list[Any]) -> list[Any]:
    """A benchmark's "sweep" cases stay only if its op has no shape from the papers."""
    cases = [item.callspec.params.get("case") if hasattr(item, "callspec") else None for item in items]
    tiers = [(getattr(case, "work", None), getattr(case, "tier", None)) for case in cases]
    return [
        item for item, (work, tier) in zip(items, tiers, strict=True) if tier != "sweep" or (work, "paper") not in tiers
    ]


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[Any]) -> None:
    wanted = [item for item in _without_spare_sweeps(items) if re.search(PLAN.wanted, item.nodeid)]
    if PLAN.most and len(wanted) > PLAN.most:
        wanted = [wanted[number * len(wanted) // PLAN.most] for number in range(PLAN.most)]
    wanted.sort(key=lambda item: "torch.compile" in item.name)  # the slowest to start go last
    own = wanted[PLAN.shard :: PLAN.shards]
    _tell("collected", len(own))
    items[:] = own[PLAN.skip_first :]


def pytest_collectreport(report: pytest.CollectReport) -> None:
    if report.failed and PLAN.shard == PLAN.skip_first == 0:
        _tell("broken", f"{report.nodeid}: {report.longreprtext[-400:]}")


def _gpu_is_lost() -> bool:
    """After an illegal access or an assertion, every later CUDA call of the process fails."""
    torch = sys.modules.get("torch")
    try:
        if torch and torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return True
    return False


def _rows(config: pytest.Config) -> list[dict[str, Any]]:
    benchmarks = sys.modules.get("benchmarks.conftest")
    return config.stash.get(benchmarks.ROWS, []) if benchmarks else []


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    REPORTS.append(report)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    _tell("started", item.nodeid)
    REPORTS.clear()
    earlier_rows = len(_rows(item.config))
    # Its watchdog is a C thread, so it also ends a process that waits for a kernel which never returns.
    faulthandler.dump_traceback_later(PLAN.case_seconds, exit=True, file=2)
    result = yield
    lost = _gpu_is_lost()
    if _rows(item.config) and not earlier_rows and not lost:
        # It writes the machine's description, which a process that is killed later would never get to.
        sys.modules["benchmarks.conftest"].pytest_sessionfinish(item.session)
    faulthandler.cancel_dump_traceback_later()

    for row in _rows(item.config)[earlier_rows:] + [row for name, row in item.user_properties if name == "row"]:
        _tell("row", row)
    errors = [report.longreprtext for report in REPORTS if report.failed] + ["the GPU reported a fault"] * lost
    if errors:
        print(f"\nFAILED {item.nodeid}\n{errors[0]}", flush=True)
        reason = "\n".join(re.findall(r"^E +(.*)", errors[0], re.MULTILINE)) or errors[0]
        _tell("failed", f"{item.nodeid}: {reason[:400]}")
    else:
        _tell("skipped" if any(report.skipped for report in REPORTS) else "passed", item.nodeid)
    if lost:
        item.session.shouldstop = "the GPU reported a fault; a new process takes over"
    return result
