"""Farthest point sampling by other libraries, from point 0."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from toothops.profiling.timing import best_seconds


def torch_fps(points: Tensor, count: int) -> Tensor:
    columns = points.mT.contiguous()
    nearest = points.new_full(points.shape[:2], torch.inf)
    chosen = [points.new_zeros((len(points), 1), dtype=torch.int64)]
    for _ in range(count - 1):
        latest = columns.gather(2, chosen[-1].unsqueeze(1).expand(-1, 3, -1))
        torch.minimum(nearest, (columns - latest).square_().sum(1), out=nearest)
        chosen.append(nearest.argmax(1, keepdim=True))
    return torch.cat(chosen, dim=1)


def tuned_quickfps(points: Tensor, count: int) -> Callable[[Tensor, int], Tensor]:
    """torch-quickfps with the tree height that is fastest on this input."""
    import torch_quickfps

    def sampler(height: int) -> Callable[[Tensor, int], Tensor]:
        return lambda cloud, samples: torch_quickfps.sample_idx(cloud, samples, h=height, start_idx=0)

    middle = round(math.log2(points.shape[1]) / 2)
    samplers = [sampler(height) for height in range(max(middle - 2, 1), middle + 3)]
    return min(samplers, key=lambda sample: best_seconds(lambda: sample(points, count), points.device, 1))
