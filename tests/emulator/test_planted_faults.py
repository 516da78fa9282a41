"""The emulator catches what it is trusted to catch, and passes the same kernels without their faults."""

import functools
import os
import subprocess

import pytest

from tests.emulator import build

FAULTS = [
    ("global_overrun", "address", "AddressSanitizer: heap-buffer-overflow"),
    ("shared_overrun", "address", "AddressSanitizer: heap-buffer-overflow"),
    ("misaligned_vector", "address", "misaligned address"),
    ("misaligned_tile", "address", "wmma needs a tile aligned to 32 bytes"),
    ("unwritten_shared", "address", "wrong"),
    ("missing_barrier", "address", "wrong"),  # by the order of threads alone
    ("missing_barrier", "thread", "ThreadSanitizer: data race"),
    ("missing_warp_barrier", "thread", "ThreadSanitizer: data race"),
    ("missing_atomic", "thread", "ThreadSanitizer: data race"),
    ("divergent_shuffle", "thread", "deadlock"),
]


@pytest.fixture(scope="module")
def run(nvcc):
    program = functools.cache(functools.partial(build.build_program, build.HERE / "planted_faults.cu"))

    def run(sanitizer, *arguments):
        environment = os.environ | build.SANITIZER_OPTIONS
        result = subprocess.run([program(sanitizer), *arguments], env=environment, capture_output=True, text=True)
        return result.stdout + result.stderr

    return run


@pytest.mark.parametrize(("kernel", "sanitizer", "report"), FAULTS)
def test_fault_is_caught(run, kernel, sanitizer, report):
    assert run(sanitizer, kernel, "right") == "correct\n"
    assert report in run(sanitizer, kernel, "faulty")


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_device_assertion_throws_and_the_next_launch_works(run, sanitizer):
    assert run(sanitizer, "failed_assertion", "faulty") == "value out of range\nrecovered\n"
