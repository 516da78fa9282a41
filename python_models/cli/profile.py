"""`toothops profile`."""

import re
from typing import Annotated

import typer

from python_models.cli.options import Device
from python_models.cli.terminal import terminal


def profile(
    op: Annotated[str, typer.Argument(help="Such as knn_graph or edge_conv. A wrong name lists them all.")],
    shape: Annotated[str, typer.Option(help="Sizes to change, such as batch=1,points=200000,k=16.")] = "",
    variant: Annotated[str, typer.Option(help="Kernel settings to force, such as neighbors=2.")] = "",
    repeats: Annotated[int, typer.Option(min=1, help="Timed runs, after one to warm up.")] = 10,
    device: Device = None,
) -> None:
    """Time one op beside the machine's limit.

    On a GPU, only the op's runs lie between cudaProfilerStart and Stop, for `ncu --profile-from-start off` and
    `nsys profile --capture-range cudaProfilerApi`.
    """
    from contextlib import nullcontext

    import torch

    from python_models.pipeline.model import choose_device
    from toothops import tuning
    from toothops.profiling.timing import Limits, best_seconds
    from toothops.profiling.workloads import WORKLOADS, Shape, make_workload

    with terminal() as reporter:
        target, sizes, settings = choose_device(device), _pairs("--shape", shape), _pairs("--variant", variant)
        try:
            workload = make_workload(op, sizes, target)
            with (
                tuning.override(**settings) as used,
                torch.cuda.profiler.profile() if target.type == "cuda" else nullcontext(),
            ):
                seconds = best_seconds(workload.run, target, repeats)
        except (MemoryError, RuntimeError) as error:
            raise ValueError(f"{op} could not run at this shape: {error}") from error
        if unused := settings.keys() - used:
            raise ValueError(f"no kernel of {op} on {target} read {', '.join(sorted(unused))}")
        limits, cost = Limits.measure(target), workload.cost
        floor = limits.floor_seconds(cost)
        described = ", ".join(f"{name}={getattr(Shape(**sizes), name)}" for name in WORKLOADS[op][1])
        reporter.note(f"{op} on {target}: {described}")
        reporter.note(f"time   {seconds * 1e3:.3f} ms, the best of {repeats}")
        reporter.note(f"work   {cost.flops / 1e9:.3f} GFLOP, {cost.bytes / 1e6:.2f} MB")
        reporter.note(f"limit  {limits.flops_per_second / 1e9:.0f} GFLOP/s, {limits.bytes_per_second / 1e9:.1f} GB/s")
        reporter.note(f"floor  {floor * 1e3:.3f} ms; the op takes {seconds / floor:.1f} times that")


def _pairs(option: str, text: str) -> dict[str, int]:
    pairs = {}
    for entry in filter(None, text.replace(" ", "").split(",")):
        if not (match := re.fullmatch(r"(\w+)=([0-9]{1,9})", entry)):
            raise ValueError(f"{option} takes NAME=NUMBER entries with commas between, got {entry!r}")
        pairs[match[1]] = int(match[2])
    return pairs
