"""Batch norms whose statistics are those of every rank's data together, on any device."""

from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from toothops.ops.edge_mlp import track_norm
from toothops.ranks import Ranks

__all__ = ["Ranks", "synchronize_norms"]

Network = TypeVar("Network", bound=nn.Module)


def synchronize_norms(network: Network, ranks: Ranks | None = None) -> Network:
    """Make every batch norm in `network`, fused or not, share its training statistics among `ranks` (default: all).

    The network is changed in place and keeps its state dict. Each rank must then run the same norms in the same order.
    """
    for module in network.modules():
        if isinstance(module, nn.SyncBatchNorm):
            continue
        if isinstance(module, _BatchNorm) and not isinstance(module, _SharedNorm):
            kind: type = type(module)
            module.__class__ = _shared_twin(kind)
        if isinstance(module, _SharedNorm):
            module.ranks = ranks or Ranks()
    return network


def sharing_ranks(norm: nn.Module) -> Ranks | None:
    """Those with whom `norm` shares its statistics in this call, or None if it is on its own."""
    if not (norm.training and isinstance(norm, (_SharedNorm, nn.SyncBatchNorm))):
        return None
    ranks = norm.ranks if isinstance(norm, _SharedNorm) else Ranks(norm.process_group)
    return ranks if ranks.size > 1 else None


@cache
def _shared_twin(kind: type) -> Any:
    """`_SharedNorm` comes after `kind`, so a subclass that reshapes its input round `super().forward` still does."""
    return type(f"Shared{kind.__name__}", (kind, _SharedNorm), {})


class _SharedNorm(_BatchNorm):
    ranks: Ranks

    def forward(self, input: Tensor) -> Tensor:
        if sharing_ranks(self) is None:
            return super().forward(input)
        self._check_input_dim(input)
        rows = input.movedim(1, -1).flatten(0, -2).to(torch.promote_types(input.dtype, torch.float32))
        # Sums about this rank's own mean keep their digits in float32; the pivot is taken out again in float64.
        pivot = rows.detach().sum(0) / max(len(rows), 1)
        centered, pivot = rows - pivot, pivot.double()
        linear, square = centered.sum(0).double(), centered.square().sum(0).double()
        total = linear + len(rows) * pivot
        moments = torch.stack([torch.full_like(total, len(rows)), total, square + (total + linear) * pivot])
        count, total, square = self.ranks.sum(moments)
        mean = total / count.clamp_min(1)
        variance = (square / count.clamp_min(1) - mean.square()).clamp_min(0)
        if self.track_running_stats:
            track_norm(self, torch.stack([count, mean, variance]).detach())

        scale = (variance + self.eps).rsqrt() * (1 if self.weight is None else self.weight)
        shift = (pivot - mean) * scale + (0 if self.bias is None else self.bias)
        normed = torch.addcmul(shift.to(rows.dtype), centered, scale.to(rows.dtype))
        return normed.to(input.dtype).view_as(input.movedim(1, -1)).movedim(-1, 1)
