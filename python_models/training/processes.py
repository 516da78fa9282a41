"""The processes that `torchrun` starts for one run. In a single process each function here is a plain call."""

import atexit
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from python_models.training.schedule import Schedule

Item = TypeVar("Item")
Value = TypeVar("Value")


def process_count() -> int:
    """The number of processes. The first call connects them, unless the caller's program already has."""
    if not (dist.is_available() and dist.is_initialized()):
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return 1
        with_gpus = torch.cuda.is_available() and dist.is_nccl_available()
        dist.init_process_group("cpu:gloo,cuda:nccl" if with_gpus else "gloo")
        atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
    return dist.get_world_size()


def rank() -> int:
    return dist.get_rank() if process_count() > 1 else 0


def for_all_processes(schedule: Schedule) -> Schedule:
    """The user's batch size is each process's. From here on it is that of a whole step, as the model records it."""
    return replace(schedule, batch_size=schedule.batch_size * process_count())


def from_each(value: Value) -> list[Value]:
    """Every process's `value`, by rank."""
    values: list[Any] = [value] * process_count()
    if len(values) > 1:
        dist.all_gather_object(values, value)
    return values


def wait_for_all() -> None:
    """Wait until every process is here, however far behind some are."""
    if process_count() > 1:
        dist.barrier(dist.new_group(backend="gloo", timeout=timedelta(days=7)))


def on_first(job: Callable[[], Value], *, may_take_long: bool = False) -> Value:
    """Run `job` in the first process only, which alone touches the output folder. All get its result or error."""
    if process_count() == 1:
        return job()
    outcome = [_attempt(job) if rank() == 0 else None]
    if may_take_long:
        wait_for_all()
    dist.broadcast_object_list(outcome)
    return _result(outcome[0])


def spread(job: Callable[[Item], Value], items: Sequence[Item]) -> Iterator[Value]:
    """`map(job, items)` in every process, each of which does its share of the work."""
    count = process_count()
    if count == 1:
        yield from map(job, items)
        return
    if len(set(sizes := from_each(len(items)))) > 1:
        raise ValueError(f"every process must see the same scans, but they found {', '.join(map(str, sizes))}")
    for start in range(0, len(items), count):
        outcomes = [_attempt(job, item) for item in items[start : start + count][rank() :][:1]]
        yield from (_result(outcome) for theirs in from_each(outcomes) for outcome in theirs)


def _attempt(job: Callable[..., Any], *arguments: Any) -> tuple[Any, Exception | None]:
    try:
        return job(*arguments), None
    except (ValueError, OSError) as error:  # Bad input, which every process should report as such.
        return None, error


def _result(outcome: Any) -> Any:
    value, error = outcome
    if error:
        raise error
    return value
