"""The one training loop: AdamW on a schedule, with a checkpoint from which it resumes exactly."""

import math
import time
from collections.abc import Callable
from typing import Protocol

import numpy as np
import torch

from python_models.pipeline.report import Reporter
from python_models.training.checkpoint import Checkpoint, History
from python_models.training.processes import rank
from python_models.training.schedule import Schedule
from python_models.training.sharing import own_scans
from python_models.training.step import Losses, TrainingStep

_CHECKPOINT_SECONDS = 60


class Task(Protocol):
    """What is learned, and from what."""

    @property
    def module(self) -> torch.nn.Module: ...

    def __len__(self) -> int:
        """The number of scans."""

    def prepare(self, step: int, steps: int) -> None:
        """Put the module in the mode for this step."""

    def batch(self, scans: np.ndarray, rng: np.random.Generator) -> tuple[torch.Tensor, ...]:
        """The tensors for one step on these scans, made on the host.

        `scans` is this process's part of the batch, and `rng` is the same in every process: draw from it only what
        holds for the whole batch, and the rest from `scan_rngs`.
        """

    @property
    def losses(self) -> Callable[..., Losses]:
        """Named scalars from a batch on the device; "total" is minimised.

        A mean that weights all scans alike holds across processes as it is. Any other goes through `BATCH`.
        """

    def remark(self, epoch: int, epochs: int) -> str:
        """Text to add to the line that ends an epoch."""


def fit(task: Task, schedule: Schedule, checkpoint: Checkpoint, reporter: Reporter) -> History:
    """Train `task.module` in place, and return each epoch's mean losses.

    Every step draws its randomness from the seed and its own number alone. The processes share each batch.
    """
    take_step = TrainingStep(
        task.module,
        task.losses,
        schedule.weight_decay,
        mixed_precision=schedule.mixed_precision,
        cuda_graph=schedule.cuda_graph,
    )
    optimizer = take_step.optimizer
    batches = math.ceil(len(task) / schedule.batch_size)
    steps = schedule.epochs * batches
    start, history = checkpoint.restore(task.module, optimizer)
    if start > steps:
        raise ValueError(f"the checkpoint is already in epoch {math.ceil(start / batches)}; ask for at least that many")

    unsaved: list[torch.Tensor] = []
    saved_at = time.monotonic()
    for step in range(start, steps):
        epoch, batch = divmod(step, batches)
        order = np.random.default_rng([schedule.seed, 0, epoch]).permutation(len(task))
        rng = np.random.default_rng([schedule.seed, 1, step])
        task.prepare(step, steps)
        torch.manual_seed(int(rng.integers(2**63)) + rank())
        with own_scans(order[batch * schedule.batch_size :][: schedule.batch_size]) as scans:
            tensors = task.batch(scans, rng)
            losses = take_step(schedule.rate(step, steps), *(tensor.to(take_step.device) for tensor in tensors))
        unsaved.append(torch.stack(list(losses.values())))

        epoch_ends = batch == batches - 1
        if epoch_ends or time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
            if not all(parameter.isfinite().all() for parameter in take_step.parameters):
                raise ValueError(f"training diverged in epoch {epoch + 1}; start again with a lower learning rate")
            if epoch == len(history):
                history.append(dict.fromkeys(losses, 0.0))
            for name, total in zip(losses, torch.stack(unsaved).double().sum(0).tolist(), strict=True):
                history[epoch][name] += total / batches
            checkpoint.save(task.module, optimizer, step + 1, history)
            unsaved, saved_at = [], time.monotonic()
        reporter.progress("Training", step + 1, steps)
        if epoch_ends:
            terms = ", ".join(f"{name} {mean:.3f}" for name, mean in history[epoch].items())
            reporter.note(f"Epoch {epoch + 1}/{schedule.epochs}: {terms}{task.remark(epoch + 1, schedule.epochs)}")
    task.module.eval()
    return history
