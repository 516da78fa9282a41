"""Farthest point sampling."""

from functools import partial

import torch
from torch import Tensor
from torch.testing import assert_close

import toothops
from benchmarks import inputs
from benchmarks.baselines import gpu, sampling
from benchmarks.cases import OURS, Case, Contender, contest
from benchmarks.conftest import Measure
from toothops.profiling import cost


def fps_case(tier: str, kind: str, batch: int, points: int, count: int) -> Case:
    sizes = {"kind": kind, "batch": batch, "points": points, "count": count}
    return Case("FPS", f"{kind}, {batch} x {points:,} to {count:,}", tier, sizes)


CASES = [
    fps_case("tiny", "scan", 2, 256, 32),
    fps_case("paper", "scan", 1, 16_000, 2048),
    fps_case("paper", "scan", 1, 200_000, 16_000),
    fps_case("paper", "scan", 16, 2048, 512),
    fps_case("sweep", "scan", 1, 256, 64),
    fps_case("sweep", "scan", 64, 1024, 256),
    fps_case("sweep", "scan", 1, 10_000, 10_000),
    fps_case("sweep", "scan", 1, 100_000, 16),
    fps_case("sweep", "scan", 1, 1_000_000, 10_000),
    fps_case("sweep", "cube", 2, 50_000, 4096),
    fps_case("sweep", "duplicates", 1, 16_000, 2048),
]
CONTENDERS = [
    Contender(OURS, lambda points, count: partial(toothops.farthest_point_sample, points, count)),
    Contender(
        "torch-quickfps",
        lambda points, count: partial(sampling.tuned_quickfps(points, count), points, count),
        ("cpu",),
        "torch_quickfps",
    ),
    Contender(
        "PyTorch",
        lambda points, count: partial(sampling.torch_fps, points, count),
        suits=lambda case, device: device == "cuda" or case.batch * case.points * case.count < 5e7,
    ),
    *gpu.FPS,
]


@contest(CASES, CONTENDERS)
def test_fps(measure: Measure, device: torch.device, case: Case, contender: Contender) -> None:
    points = inputs.cloud(case.kind, case.batch, case.points).to(device)

    def check(index: Tensor) -> None:
        index, cloud = index[-1:].cpu().long(), points[-1:].cpu()
        expected = toothops.reference.farthest_point_sample(cloud, min(case.count, 48))
        assert_close(cloud[0, index[0, :48]], cloud[0, expected[0]])
        assert len(index.unique()) == case.count

    measure(contender.make(points, case.count), check, cost.sampling(case.batch, case.points, case.count))
