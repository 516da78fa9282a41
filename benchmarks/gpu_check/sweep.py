"""Each algorithm and launch size beside the automatic choice: the same answer, the call's time and its kernels'."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import pytest
import torch
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile
from torch.utils._pytree import tree_leaves

from benchmarks.checks import assert_alike
from benchmarks.kernel_names import short_name
from toothops import tuning
from toothops.profiling.timing import best_seconds, synchronized
from toothops.profiling.workloads import make_workload

DEVICE = torch.device(os.environ["TOOTHOPS_SWEEP_DEVICE"])
Settings = dict[str, int]
Sweep = tuple[str, dict[str, int], list[Settings]]  # a workload, its sizes, and the settings to try on it


def each(name: str, values: Iterable[int], **fixed: int) -> list[Settings]:
    return [{**fixed, name: value} for value in values]


def cuda_sweeps(sm_count: int) -> list[Sweep]:
    """The sizes lie at the papers' shapes, and on both sides of the thresholds that choose an algorithm."""
    spatial, features = each("neighbors", (1, 2, 3)), each("neighbors", (4, 5))
    tree = each("curve_bits", (24, 32, 48, 64)) + each("sort_parts", (1, 4, 16, 64)) + each("neighbors_list", (1,))
    filters = each("filter_thinning", (0, 1, 2, 3)) + each("filter_parts", (1, 2, 4, 8, 16))
    buckets = each("fps_threads", (128, 256)) + each("fps_nested", (0, 1)) + each("fps_global_states", (1,))
    blocks = [per_sm * sm_count for per_sm in (1, 2, 3, 4, 6, 8, 12, 16)]
    edge, mats = each("edge_blocks", blocks), each("mats_blocks", blocks) + each("mats_shared_rows", (0,))
    return [
        *(("knn_graph", {"batch": 2, "points": points}, spatial) for points in (512, 2048, 4096)),
        ("knn_graph", {"batch": 16, "points": 2048}, spatial),
        ("knn_graph", {}, spatial + tree),
        ("knn_graph", {"batch": 1, "points": 200_000}, tree),
        ("knn", {"batch": 1, "points": 16_000, "queries": 200_000, "k": 3}, spatial[:2]),
        ("knn", {"batch": 1, "points": 16_000, "queries": 20, "k": 2048}, spatial),
        *(("knn", {"k": k}, spatial) for k in (64, 256)),
        ("ball_query", {"batch": 1, "points": 16_000, "k": 64}, spatial),
        *(("feature_graph", {"points": points}, features) for points in (512, 1024, 2048)),
        *(("feature_graph", {"channels": channels}, features + filters) for channels in (15, 64)),
        ("farthest_point_sample", {"batch": 16, "points": 2048, "queries": 512}, each("fps", (2, 3))),
        ("farthest_point_sample", {"batch": 1, "points": 4096, "queries": 1024}, each("fps", (2, 3))),
        ("farthest_point_sample", {"batch": 1, "points": 16_000}, buckets + each("fps", (3,))),
        ("farthest_point_sample", {"batch": 1, "points": 200_000, "queries": 16_000}, buckets[:4]),
        *(("edge_conv", {"depth": depth}, edge) for depth in (1, 2)),
        ("set_abstraction", {"points": 16_000, "channels": 3, "k": 64, "depth": 3}, edge),
        *(("mats_loss", {"channels": channels}, mats) for channels in (33, 256)),
        ("assign", {"batch": 8, "points": 1024}, each("assign_shared", (0,))),
        ("suppress", {"batch": 8, "points": 256}, []),
        *((op, {}, []) for op in ("gather", "interpolate", "group_votes")),
    ]


CPU_SWEEPS: list[Sweep] = [
    ("knn_graph", {"points": 256}, each("cpu_spatial", (1, 2))),
    ("edge_conv", {"points": 64, "channels": 8, "width": 8}, each("cpu_isa", (0,))),
]
SWEEPS = (
    cuda_sweeps(torch.cuda.get_device_properties(DEVICE).multi_processor_count) if DEVICE.type == "cuda" else CPU_SWEEPS
)
TRIALS = [(op, sizes, settings) for op, sizes, tried in SWEEPS for settings in [{}, *tried]]


def kernel_microseconds(run: Callable[[], object]) -> dict[str, float]:
    """Of one call. A short op's wall time is mostly launches, which would hide what a setting changes."""
    name = DEVICE.type.upper()
    with profile(activities=[getattr(ProfilerActivity, name)]) as recording:
        synchronized(run, DEVICE)()
    times: Counter[str] = Counter()
    for event in recording.events():
        if event.device_type == getattr(DeviceType, name):
            kernel = short_name(event.name) if "toothops::" in event.name else "PyTorch and fills"
            times[kernel] += event.time_range.elapsed_us()
    return {kernel: round(time, 1) for kernel, time in times.most_common()}


@pytest.mark.parametrize(("op", "sizes", "settings"), TRIALS, ids=[" ".join(map(str, trial)) for trial in TRIALS])
def test_setting(record_property: Callable[[str, Any], None], op: str, sizes: Settings, settings: Settings) -> None:
    run = make_workload(op, sizes, DEVICE).run
    expected = tree_leaves(run())
    with tuning.override(**settings) as used:
        found = tree_leaves(run())
        seconds, kernels = best_seconds(run, DEVICE, 5), kernel_microseconds(run)
    assert used == set(settings), "no kernel read the setting"
    if expected[0].is_floating_point():
        assert_alike(found, expected)
    else:
        assert found[0].equal(expected[0]), "the indices differ from those of the automatic choice"
    row = {"op": op, "sizes": sizes, "settings": settings, "ms": round(seconds * 1e3, 4), "kernels_us": kernels}
    record_property("row", row)
