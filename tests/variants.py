"""Every way to run each kernel: device, instruction set and forced algorithm. The shared cases run on all of them."""

import os

import pytest
import torch

import toothops
from toothops.info import INSTRUCTION_SETS

EMULATED = "TOOTHOPS_EMULATOR" in os.environ
SMALL_CASES = EMULATED or "TOOTHOPS_SMALL_CASES" in os.environ  # as under compute-sanitizer

CPU = {
    "spatial": [{"cpu_spatial": 1}, {"cpu_spatial": 2}, {"cpu_spatial": 3}],
    "features": [{"cpu_features": 1}, {"cpu_features": 2}],
}
CUDA = {
    "spatial": [
        {"neighbors": 1},
        {"neighbors": 2},
        {"neighbors": 2, "neighbors_list": 1, "sort_parts": 2},
        {"neighbors": 2, "neighbors_list": 2},
        {"neighbors": 3},
        {"neighbors": 3, "neighbors_list": 2},
    ],
    "features": [
        {"neighbors": 1},
        {"neighbors": 3},
        {"neighbors": 4},
        {"neighbors": 5},
        {"neighbors": 5, "filter_thinning": 1, "filter_parts": 3},
        {"neighbors": 5, "filter_capacity": 8},
    ],
    "fps": [
        {"fps": 2},
        {"fps": 2, "fps_threads": 32, "fps_global_states": 1},
        {"fps": 2, "fps_nested": 1},
        {"fps": 3},
        {"fps": 3, "fps_parts": 2},
    ],
    "assign": [{"assign_shared": 0}],
    "mats": [{"mats_shared_rows": 0}, {"mats_blocks": 1}, {"shared_kb": 16}],
    "edge": [{"edge_blocks": 1}, {"edge_blocks": 16}],
}


def sized(native, emulated):
    """The emulator is about a thousand times slower than a kernel, so it gets the smaller case."""
    return emulated if SMALL_CASES else native


def _variants(kernel):
    if EMULATED:
        return [("cpu", settings) for settings in [{}, *CUDA.get(kernel, [])]]
    older = range(INSTRUCTION_SETS.index(toothops.build_info()["cpu_instruction_set"]))
    found = [
        ("cpu", isa | forced) for isa in [{}, *({"cpu_isa": n} for n in older)] for forced in [{}, *CPU.get(kernel, [])]
    ]
    if torch.cuda.is_available():
        found += [("cuda", settings) for settings in [{}, *CUDA.get(kernel, [])]]
    return found


def each_variant(kernel=None):
    """Parametrises a test's `device` fixture."""
    variants = _variants(kernel)
    names = [
        "-".join([device, *(f"{name}={value}" for name, value in settings.items())]) for device, settings in variants
    ]
    return pytest.mark.parametrize("device", variants, ids=names, indirect=True)


native_only = pytest.mark.skipif(SMALL_CASES, reason="tests torch's machinery or a large input, not a kernel's logic")
