"""Writes the calculated tables of docs/cuda-kernels.md: `python -m benchmarks.kernel_resources`. Needs nvcc 13, no GPU.

Registers and static shared memory come from ptxas. Launch sizes come from the kernels' own host code, which runs here
against launch_recorder.cpp.
"""

import ctypes
import importlib
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from benchmarks.kernel_names import short_name
from csrc import ninja_build

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "build/kernel_resources"
PAGE = ROOT / "docs/cuda-kernels.md"

# NVIDIA's peak figures for the RTX 3090. The tensor cores' is for half inputs and float sums, without sparsity.
FLOAT_FLOPS, TENSOR_FLOPS, BYTES_PER_SECOND = 35.6e12, 71e12, 936e9


@dataclass(frozen=True)
class Call:
    label: str
    op: str
    sizes: dict[str, int] = field(default_factory=dict)
    deterministic: bool = False


PAPER_CALLS = [
    Call("3-D graph, 2 x 10,000, k=20", "knn_graph"),
    Call("3-D graph, 16 x 2,048, k=20", "knn_graph", {"batch": 16, "points": 2048}),
    Call("200,000 in 16,000, k=3", "knn", {"batch": 1, "points": 16_000, "queries": 200_000, "k": 3}),
    Call("20 in 16,000, k=2048", "knn", {"batch": 1, "points": 16_000, "queries": 20, "k": 2048}),
    Call("Ball, 2,048 in 16,000, k=64", "ball_query", {"batch": 1, "points": 16_000, "k": 64}),
    Call("64-D graph, 2 x 10,000, k=20", "feature_graph"),
    Call("FPS, 16 x 2,048 to 512", "farthest_point_sample", {"batch": 16, "points": 2048, "queries": 512}),
    Call("FPS, 16,000 to 2,048", "farthest_point_sample", {"batch": 1, "points": 16_000}),
    Call("FPS, 200,000 to 16,000", "farthest_point_sample", {"batch": 1, "points": 200_000, "queries": 16_000}),
    Call("EdgeConv 64-64, 2 x 10,000, k=20", "edge_conv"),
    Call("EdgeConv 64-64-64, 2 x 10,000, k=20", "edge_conv", {"depth": 2}),
    Call(
        "Set abstraction 6-64-64-64, 2 x 2,048, k=64",
        "set_abstraction",
        {"points": 16_000, "channels": 3, "k": 64, "depth": 3},
    ),
    Call("Gather 64, 2 x 10,000, k=20", "gather", {"queries": 10_000}),
    Call(
        "Interpolate 33, 200,000 from 16,000, k=3",
        "interpolate",
        {"batch": 1, "points": 16_000, "queries": 200_000, "channels": 33, "k": 3},
    ),
    Call(
        "Votes 256, 8 x 256 in 1,024, k=16",
        "group_votes",
        {"batch": 8, "points": 1024, "queries": 256, "channels": 256, "k": 16},
    ),
    Call("Assignment, 8 x 32 x 1,024", "assign", {"batch": 8, "points": 1024}),
    Call("Suppression, 8 x 256", "suppress", {"batch": 8, "points": 256}),
    Call("MATS loss, 2 x 10,000, D=33", "mats_loss", {"channels": 33}),
    Call("MATS loss, 2 x 10,000, D=256", "mats_loss", {"channels": 256}),
]
# They reach the kernels that the papers' shapes do not.
OTHER_CALLS = [
    Call("3-D graph, 2 x 256, k=64", "knn_graph", {"points": 256, "k": 64}),
    Call("64-D graph, 2 x 10,000, k=64", "feature_graph", {"k": 64}),
    Call("FPS, 1,000,000 to 10,000", "farthest_point_sample", {"batch": 1, "points": 10**6, "queries": 10_000}),
    Call("FPS, 100,000 to 16", "farthest_point_sample", {"batch": 1, "points": 100_000, "queries": 16}),
    *(Call(f"Gather {width}, 2 x 2,048, k=20", "gather", {"channels": width}) for width in (2, 3)),
    *(Call(f"Deterministic {op}", op, deterministic=True) for op in ("gather", "interpolate", "edge_conv")),
]


@dataclass(frozen=True)
class Kernel:
    name: str
    registers: int
    static_bytes: int


def build() -> tuple[Path, dict[str, Kernel]]:
    """The module, and its kernels by their mangled names."""
    nvcc = ninja_build.find_nvcc() or sys.exit("kernel_resources: nvcc was not found.")
    logged = '"$@" -Xptxas=-v 2> {0}.log || {{ cat {0}.log; false; }}'
    kernels = [
        replace(unit, command=("sh", "-c", logged.format(unit.output), "sh", *unit.command))
        for unit in ninja_build.cuda_units(nvcc, ["86"])
    ]
    headers = [f"-isystem{folder}" for folder in ninja_build.nvcc_folders(nvcc, "INCLUDES")]
    recorder = ninja_build.Unit(
        ROOT / "benchmarks/launch_recorder.cpp", "recorder.o", (*ninja_build.CXX, *ninja_build.COMMON_FLAGS, *headers)
    )
    # As in the emulator's build, CPU tensors go to the CUDA entry points.
    units = [*kernels, recorder, *ninja_build.glue_units(["-DTOOTHOPS_EMULATED"])]
    # With -Bsymbolic, a CUDA build of torch cannot put the real runtime in the recorder's place.
    link = [*(unit.output for unit in units), *ninja_build.torch_link_flags(), "-Wl,-Bsymbolic"]
    ninja_build.run_ninja(FOLDER, units, {"_C.so": link})
    return FOLDER / "_C.so", read_ptxas("".join((FOLDER / f"{unit.output}.log").read_text() for unit in kernels))


def read_ptxas(log: str) -> dict[str, Kernel]:
    entries = re.findall(r"entry function '(\w+)'.*?Used (\d+) registers(?:[^\n]*?(\d+) bytes smem)?", log, re.DOTALL)
    mangled = [name for name, _, _ in entries]
    names = subprocess.run(["c++filt", *mangled], capture_output=True, text=True, check=True).stdout.splitlines()
    return {
        key: Kernel(short_name(name), int(registers), int(static_bytes or 0))
        for name, (key, registers, static_bytes) in zip(names, entries, strict=True)
    }


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *cells])


def calculate(module: Path, kernels: dict[str, Kernel]) -> dict[str, str]:
    """The tables, by the names of their markers."""
    os.environ["TOOTHOPS_EMULATOR"] = str(module)
    importlib.import_module("tests.emulator.plugin")  # makes it this process's toothops._C
    from toothops.profiling.timing import Limits
    from toothops.profiling.workloads import make_workload

    recorder = ctypes.CDLL(str(module))
    recorder.take_launches.restype = ctypes.c_char_p
    for key, kernel in kernels.items():
        recorder.describe_kernel(key.encode(), kernel.registers, kernel.static_bytes)

    floors = []
    resources: dict[str, Sequence[object]] = {}
    for call in PAPER_CALLS + OTHER_CALLS:
        workload = make_workload(call.op, call.sizes, torch.device("cpu"))
        recorder.take_launches()  # those that made its inputs
        torch.use_deterministic_algorithms(call.deterministic)
        workload.run()
        launches = [line.split() for line in recorder.take_launches().decode().splitlines()]
        for key, *numbers in launches:
            kernel, (blocks, threads, dynamic_bytes, per_sm, percent) = kernels[key], map(int, numbers)
            shared = kernel.static_bytes + dynamic_bytes
            row = (f"`{kernel.name}`", call.label, blocks, threads, kernel.registers, shared, per_sm, f"{percent}%")
            resources.setdefault(key, row)
        if call in PAPER_CALLS:
            cost, peak = workload.cost, TENSOR_FLOPS if call.op == "feature_graph" else FLOAT_FLOPS
            floor = Limits(peak, BYTES_PER_SECOND).floor_seconds(cost)
            bound = "memory" if floor > cost.flops / peak else "arithmetic"
            figures = (f"{value:,.1f}" for value in (cost.flops / 1e6, cost.bytes / 1e6, floor * 1e6))
            floors.append((call.label, *figures, bound, len(launches)))

    for key, kernel in kernels.items():
        if "double" not in kernel.name:
            resources.setdefault(key, (f"`{kernel.name}`", "", "", "", kernel.registers, kernel.static_bytes, "", ""))
    columns = ("Kernel", "Call", "Blocks", "Threads", "Registers", "Shared bytes", "Blocks an SM", "Occupancy")
    return {
        "floors": table(("Call", "MFLOP", "MB", "Floor, µs", "Set by", "toothops launches"), floors),
        "resources": table(columns, resources.values()),
    }


def main() -> None:
    page = PAGE.read_text()
    for name, text in calculate(*build()).items():
        before, opening, rest = page.partition(f"<!-- {name} -->\n")
        page = f"{before}{opening}{text}\n{rest[rest.index(f'<!-- /{name} -->') :]}"
    PAGE.write_text(page)


if __name__ == "__main__":
    main()
