"""What the references share: precision, lengths and distance."""

import torch
from torch import Tensor


def promote(*tensors: Tensor) -> list[Tensor]:
    """All in float64 if any is, and else in float32."""
    wide = any(tensor.dtype == torch.float64 for tensor in tensors)
    return [tensor.double() if wide else tensor.float() for tensor in tensors]


def within_length(points: Tensor, lengths: Tensor | None) -> Tensor:
    """`(B, N)`: which rows count."""
    batch, count = points.shape[:2]
    limit = count if lengths is None else lengths[:, None]
    return torch.arange(count, device=points.device).expand(batch, count) < limit


def squared_distance(first: Tensor, second: Tensor) -> Tensor:
    """Squares added one channel at a time, so that the rounding is that of `(dx² + dy²) + dz²`."""
    total = first.new_zeros(torch.broadcast_shapes(first.shape, second.shape)[:-1])
    for channel in range(first.shape[-1]):
        difference = first[..., channel] - second[..., channel]
        total = total + difference * difference
    return total
