"""Timing a call, and the least time that a machine allows for its cost."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import torch

from toothops.profiling.cost import Cost


def synchronized(run: Callable[[], object], device: torch.device) -> Callable[[], object]:
    """`run`, then a wait for the device to finish."""

    def run_and_wait() -> object:
        result = run()
        torch.cuda.synchronize(device)
        return result

    return run_and_wait if device.type == "cuda" else run


def best_seconds(run: Callable[[], object], device: torch.device, repeats: int) -> float:
    """The least of `repeats` runs, after one to warm up."""
    run, times = synchronized(run, device), []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times[1:])


@dataclass(frozen=True)
class Limits:
    flops_per_second: float
    bytes_per_second: float

    @staticmethod
    def measure(device: torch.device) -> "Limits":
        """From a float32 matrix product, and a copy too large for the caches."""
        side = 8192 if device.type == "cuda" else 1536
        square, product = torch.ones(side, side, device=device), torch.ones(side, side, device=device)
        source, target = torch.ones(2, 2**25, device=device)
        return Limits(
            2 * side**3 / best_seconds(lambda: torch.mm(square, square, out=product), device, 5),
            2 * source.nbytes / best_seconds(lambda: target.copy_(source), device, 5),
        )

    def floor_seconds(self, cost: Cost) -> float:
        return max(cost.flops / self.flops_per_second, cost.bytes / self.bytes_per_second)
