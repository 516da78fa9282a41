"""Sums over the processes that share one batch."""

from dataclasses import dataclass
from typing import Any, Self

import torch
import torch.distributed as dist
from torch import Tensor
from torch.autograd.function import once_differentiable


@dataclass
class Ranks:
    """The processes of `group`: by default all of them, or this one alone without `torch.distributed`.

    A rank that has no data for a step runs on any stand-in with `counted` off, and then adds to no sum and no gradient.
    """

    group: "dist.ProcessGroup | None" = None
    counted: bool = True

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # A copy of a network runs in the same processes.

    @property
    def size(self) -> int:
        return dist.get_world_size(self.group) if dist.is_available() and dist.is_initialized() else 1

    def sum(self, values: Tensor) -> Tensor:
        """The sum of every rank's `values`.

        Its gradient is that of all the ranks' losses added up. So for a loss that is the same on each,
        DistributedDataParallel's mean of the gradients is the gradient that one process would get.
        """
        return values if self.size == 1 else _Sum.apply(values, self)

    def mean(self, rows: Tensor) -> Tensor:
        """The mean of every rank's `rows` over the first dimension, in which ranks may differ."""
        return rows.mean(0) if self.size == 1 else self.ratio(rows.sum(0), rows.new_full((), len(rows)))

    def ratio(self, total: Tensor, count: Tensor) -> Tensor:
        """The summed `total` over the summed scalar `count`, which is taken as at least 1."""
        if self.size > 1:
            sums = self.sum(torch.cat([total.flatten(), count.flatten()]).double())
            return (sums[:-1] / sums[-1].clamp_min(1)).view_as(total).to(total.dtype)
        return total / count.clamp_min(1)

    def sum_backward(self, grad: Tensor) -> Tensor:
        """The gradient of this rank's term of a `sum`, given that of its result."""
        return self._if_counted(self._add_up(grad))

    def _if_counted(self, values: Tensor) -> Tensor:
        return values if self.counted else torch.zeros_like(values)

    def _add_up(self, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total, group=self.group)
        return total


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, ranks: Ranks) -> Tensor:
        ctx.ranks = ranks
        return ranks._add_up(ranks._if_counted(values))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        return ctx.ranks.sum_backward(grad), None
