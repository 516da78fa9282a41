"""The cases of tests/ops and tests/nn, run on the CUDA sources under each sanitizer."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.emulator import build

SEEDS = {"address": "1", "thread": "2"}  # of the order of blocks, warps and lanes


def run_cases(module, sanitizer):
    environment = {"TOOTHOPS_EMULATOR_SEED": SEEDS[sanitizer]} | build.environment(module, sanitizer)
    command = build.pytest_command(["-q", *build.SHARED_CASES])
    return subprocess.run(command, env=environment, cwd=build.ROOT, capture_output=True, text=True)


@pytest.fixture(scope="module")
def runs(nvcc):
    """The emulator uses one core, so the runs go side by side."""
    with ThreadPoolExecutor() as pool:
        yield {sanitizer: pool.submit(run_cases, build.build_module(sanitizer), sanitizer) for sanitizer in SEEDS}


@pytest.mark.parametrize("sanitizer", SEEDS)
def test_cases_pass_on_the_cuda_sources(runs, sanitizer):
    result = runs[sanitizer].result()
    assert result.returncode == 0, result.stdout[-10_000:] + result.stderr[:10_000]
