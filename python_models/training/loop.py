"""The one training loop: AdamW on a schedule, with a checkpoint from which it resumes exactly."""

import math
import time
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import torch

from python_models.pipeline.report import Reporter
from python_models.training.checkpoint import Checkpoint
from python_models.training.schedule import Schedule

_MAX_GRADIENT_NORM = 1.0
_CHECKPOINT_SECONDS = 60


class Task(Protocol):
    """What is learned, and from what."""

    @property
    def module(self) -> torch.nn.Module: ...

    def __len__(self) -> int:
        """The number of scans."""

    def prepare(self, step: int, steps: int) -> None:
        """Put the module in the mode for this step."""

    def losses(self, scans: np.ndarray, rng: np.random.Generator) -> Mapping[str, torch.Tensor]:
        """Named scalars for one batch; "total" is minimised."""

    def remark(self, epoch: int, epochs: int) -> str:
        """Text to add to the line that ends an epoch."""


def fit(task: Task, schedule: Schedule, checkpoint: Checkpoint | None, reporter: Reporter) -> None:
    """Train `task.module` in place. Every step draws its randomness from the seed and its own number alone."""
    parameters = [parameter for parameter in task.module.parameters() if parameter.requires_grad]
    groups: list[dict[str, Any]] = [
        {"params": [parameter for parameter in parameters if parameter.ndim > 1]},
        {"params": [parameter for parameter in parameters if parameter.ndim <= 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=schedule.weight_decay, fused=True)
    batches = math.ceil(len(task) / schedule.batch_size)
    steps = schedule.epochs * batches
    start = checkpoint.restore(task.module, optimizer) if checkpoint else 0
    if start > steps:
        raise ValueError(f"the checkpoint is already in epoch {math.ceil(start / batches)}; ask for at least that many")

    history: list[torch.Tensor] = []
    saved_at = time.monotonic()
    for step in range(start, steps):
        epoch, batch = divmod(step, batches)
        order = np.random.default_rng([schedule.seed, 0, epoch]).permutation(len(task))
        rng = np.random.default_rng([schedule.seed, 1, step])
        for group in optimizer.param_groups:
            group["lr"] = schedule.rate(step, steps)
        task.prepare(step, steps)
        torch.manual_seed(rng.integers(2**63))
        losses = task.losses(order[batch * schedule.batch_size :][: schedule.batch_size], rng)
        optimizer.zero_grad()
        losses["total"].backward()
        torch.nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM)
        optimizer.step()
        history.append(torch.stack([loss.detach() for loss in losses.values()]))

        epoch_ends = batch == batches - 1
        if epoch_ends or time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
            if not all(parameter.isfinite().all() for parameter in parameters):
                raise ValueError(f"training diverged in epoch {epoch + 1}; start again with a lower learning rate")
            if checkpoint:
                checkpoint.save(task.module, optimizer, step + 1)
            saved_at = time.monotonic()
        reporter.progress("Training", step + 1, steps)
        if epoch_ends:
            means = torch.stack(history).mean(0).tolist()
            terms = ", ".join(f"{name} {mean:.3f}" for name, mean in zip(losses, means, strict=True))
            reporter.note(f"Epoch {epoch + 1}/{schedule.epochs}: {terms}{task.remark(epoch + 1, schedule.epochs)}")
            history.clear()
    task.module.eval()
