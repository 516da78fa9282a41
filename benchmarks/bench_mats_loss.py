"""The MATS loss, forward and backward."""

from collections.abc import Callable
from typing import Any

import torch

import toothops
from benchmarks.baselines import layers
from benchmarks.cases import OURS, Case, Contender, contest
from benchmarks.checks import assert_alike
from benchmarks.conftest import Measure
from toothops.profiling import cost
from toothops.profiling.workloads import with_backward

CLASSES = 33


def loss_case(tier: str, batch: int, points: int, width: int | None) -> Case:
    """Without a width, the features are the logits themselves, as in `adapt`."""
    label = f"{batch} x {points:,}, {f'D={width}' if width else 'features = logits'}"
    return Case("MATS loss", label, tier, {"batch": batch, "points": points, "width": width})


CASES = [
    loss_case("tiny", 2, 256, 8),
    loss_case("paper", 2, 10_000, None),
    loss_case("paper", 2, 10_000, 33),
    loss_case("paper", 2, 10_000, 256),
    loss_case("sweep", 1, 256, 64),
    loss_case("sweep", 64, 4096, 64),
]
CONTENDERS = [
    Contender(OURS, lambda: toothops.mats_loss),
    Contender("PyTorch", lambda: layers.mats_loss),
    Contender("torch.compile", lambda: torch.compile(layers.mats_loss), suits=lambda case, _: case.tier != "tiny"),
]


@contest(CASES, CONTENDERS)
def test_mats_loss(measure: Measure, device: torch.device, case: Case, contender: Contender) -> None:
    with device:
        logits = 4 * torch.randn(case.batch, case.points, CLASSES)
        features = torch.randn(case.batch, case.points, case.width) if case.width else logits
        constants = (10 * torch.randn(CLASSES, case.width or CLASSES)).softmax(0) + 1e-6, torch.rand(CLASSES).softmax(0)

    def call(loss: Callable[..., Any]) -> Any:
        return with_backward(
            lambda: loss(logits, features, *constants).total, [logits, features][: 2 if case.width else 1]
        )

    least = cost.mats_loss(case.batch, case.points, CLASSES, case.width or CLASSES)
    measure(
        call(contender.make()), lambda results: assert_alike(results, call(toothops.reference.mats_loss)(), 1e-3), least
    )
