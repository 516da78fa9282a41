"""What nvcc can show without a GPU."""

import shlex

import pytest

from csrc import ninja_build
from tests.emulator.build import ROOT


def compile_kernels(units, folder):
    ninja_build.run_ninja(folder, units, {})
    assert units and all((folder / unit.output).stat().st_size for unit in units)


def test_kernels_compile_for_sm_86_without_spills_or_local_memory(nvcc):
    units = ninja_build.cuda_units(nvcc, ["86"], strict=True)
    # If the extension was built with this very command, ninja finds its objects up to date.
    plan = ROOT / "build/extension/build.ninja"
    same = plan.exists() and f"run = {shlex.join(units[0].command)}\n" in plan.read_text()
    compile_kernels(units, plan.parent if same else ROOT / "build/sm_86")


@pytest.mark.slow
def test_kernels_compile_for_every_architecture(nvcc, monkeypatch):
    monkeypatch.delenv("TORCH_CUDA_ARCH_LIST", raising=False)
    units = ninja_build.cuda_units(nvcc, ninja_build.cuda_architectures(nvcc))
    compile_kernels(units, ROOT / "build/all_architectures")
