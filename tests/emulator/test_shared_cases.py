"""The cases of tests/ops and tests/nn, run on the CUDA sources under each sanitizer."""

import functools
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.emulator import build

# Sanitizer, share, shares. The emulator uses one core, and ThreadSanitizer is several times the slower.
RUNS = [("address", 0, 1), ("thread", 0, 2), ("thread", 1, 2)]
# These clouds test arithmetic, or tie as the lattice does. They add no path through the barriers.
FOR_RACES = " and ".join(f"not [{cloud}-cpu" for cloud in ("tiny", "huge", "far", "twice", "clusters"))


def run_cases(module, run):
    sanitizer, share, shares = run
    environment = {"TOOTHOPS_EMULATOR_SEED": str(RUNS.index(run))} | build.environment(module, sanitizer)
    chosen = ["--share", str(share), str(shares), *(["-k", FOR_RACES] if sanitizer == "thread" else [])]
    command = build.pytest_command(["-q", "-rf", *chosen, *build.SHARED_CASES])
    return subprocess.run(command, env=environment, cwd=build.ROOT, capture_output=True, text=True)


@pytest.fixture(scope="module")
def results(nvcc):
    module = functools.cache(build.build_module)
    with ThreadPoolExecutor(len(RUNS)) as pool:
        yield {run: pool.submit(run_cases, module(run[0]), run) for run in RUNS}


@pytest.mark.parametrize("run", RUNS, ids=lambda run: f"{run[0]}-{run[1]}")
def test_cases_pass_on_the_cuda_sources(results, run):
    result = results[run].result()
    assert result.returncode == 0, result.stdout[-10_000:] + result.stderr[:10_000]
