"""The CPU kernels, for every instruction set, under AddressSanitizer."""

import subprocess

import pytest

from csrc import ninja_build
from tests.emulator import build

SANITIZE = "-fsanitize=address"
CASES = [
    "tests/ops",
    "--ignore=tests/ops/test_contract.py",
    "tests/nn/test_layers.py",
    "tests/interop/test_concurrency.py::test_any_number_of_torch_threads",
]


def build_module():
    folder, kernel_flags = build.ROOT / "build" / "sanitized", ["-O1", "-g1", SANITIZE]
    units = [*ninja_build.glue_units(["-O0"]), *ninja_build.cpu_units(kernel_flags)]
    link = [*(unit.output for unit in units), SANITIZE, *ninja_build.torch_link_flags()]
    ninja_build.run_ninja(folder, units, {"_C.so": link})
    return folder / "_C.so"


@pytest.mark.slow
def test_cases_pass_and_touch_no_stray_memory():
    environment = build.environment(build_module(), "address")
    command = build.pytest_command(["-p", "tests.interop.not_emulated", "-q", "-rf", *CASES])
    result = subprocess.run(command, env=environment, cwd=build.ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-10_000:] + result.stderr[:10_000]
