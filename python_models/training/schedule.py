"""How long and how fast a run learns. This module imports no torch, so that `--help` can show the defaults."""

import math
from dataclasses import dataclass, replace
from typing import Literal

_WARM_UP_STEPS = 100
_DECAY_SHARE = 0.5
_ADAPT_STEPS = 600
_FEWEST_ADAPT_EPOCHS = 10


@dataclass(frozen=True)
class Schedule:
    """The rate warms up, holds, and falls linearly to zero over the second half of the run.

    `mixed_precision` and `cuda_graph` are those of `TrainingStep`.
    """

    epochs: int
    learning_rate: float
    weight_decay: float
    batch_size: int = 2
    seed: int = 0
    mixed_precision: bool = False
    cuda_graph: bool = False

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size", "learning_rate"):
            if not 0 < getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be a positive number, got {getattr(self, name)}")
        if not 0 <= self.seed < 2**32:
            raise ValueError(f"seed must be from 0 to {2**32 - 1}, got {self.seed}")

    def rate(self, step: int, steps: int) -> float:
        warm_up = (step + 1) / min(_WARM_UP_STEPS, 1 + steps // 10)
        return self.learning_rate * min(warm_up, 1, (1 - step / steps) / _DECAY_SHARE)


SOURCE_SCHEDULE = Schedule(epochs=160, learning_rate=2e-3, weight_decay=0.05)
DARCH_SCHEDULE = Schedule(epochs=75, learning_rate=3e-3, weight_decay=0.02)
ADAPT_SCHEDULE = Schedule(epochs=60, learning_rate=3e-4, weight_decay=1e-3, batch_size=1)
BASELINE_SCHEDULE = Schedule(epochs=10, learning_rate=1e-4, weight_decay=1e-3)

Method = Literal["distill", "mats", "source", "norm", "tent", "shot", "adami", "ss-sfda", "supervised"]


def adapt_schedule(method: Method, scans: int) -> Schedule:
    """Labels, the pipeline's or true ones, bear a higher rate than a network's own opinion does.

    They need about 600 steps, so more scans take fewer epochs.
    """
    if method in ("shot", "adami"):  # Their demands on class shares ruin a model at the others' rate.
        return replace(BASELINE_SCHEDULE, learning_rate=BASELINE_SCHEDULE.learning_rate / 10)
    if method not in ("distill", "supervised"):
        return BASELINE_SCHEDULE
    epochs = math.ceil(_ADAPT_STEPS * ADAPT_SCHEDULE.batch_size / scans)
    return replace(ADAPT_SCHEDULE, epochs=min(max(epochs, _FEWEST_ADAPT_EPOCHS), ADAPT_SCHEDULE.epochs))
