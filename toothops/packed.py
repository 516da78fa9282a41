"""Packed batches, as PyTorch Geometric and torch_cluster hold them: rows `(P, ...)` and each row's cloud, `(P,)`.

The ops take padded batches with lengths. These convert, keeping gradients. Their shapes depend on values, so unlike the
ops they wait for the GPU.
"""

import torch
from torch import Tensor

from toothops.ops import fps, neighbors
from toothops.ops.arguments import Arguments
from toothops.results import Neighbors


def to_padded(values: Tensor, batch: Tensor, *, batch_size: int | None = None) -> tuple[Tensor, Tensor]:
    """`(B, N, ...)`, padded with zeros to the largest cloud, and the lengths `(B,)`. `batch` must be sorted.

    Give `batch_size` if the last clouds may be empty. Clouds of one size are a view of `values`, not a copy.
    """
    check = Arguments("to_padded")
    batch = check.indices("batch", batch, "P")
    check.tensor("values", values, _layout("P", values))
    if bool((batch.diff(prepend=batch.new_zeros(1)) < 0).any()):
        raise ValueError("to_padded: batch must be sorted and not negative")
    lengths = torch.bincount(batch, minlength=0 if batch_size is None else check.count("batch_size", batch_size, 0))
    if batch_size is not None and len(lengths) > batch_size:
        raise ValueError(f"to_padded: batch must be below batch_size={batch_size}, got {len(lengths) - 1}")
    shape = (len(lengths), int(lengths.max()) if len(lengths) else 0)
    if shape[0] * shape[1] == len(batch):
        return values.unflatten(0, shape), lengths
    places = torch.arange(len(batch), device=batch.device) - _starts(lengths)[batch]
    padded = values.new_zeros((shape[0] * shape[1], *values.shape[1:]))
    return padded.index_copy_(0, batch * shape[1] + places, values).unflatten(0, shape), lengths


def to_packed(values: Tensor, lengths: Tensor) -> Tensor:
    """The rows of `values` `(B, N, ...)` within the lengths, cloud after cloud: `(P, ...)`."""
    check = Arguments("to_packed")
    check.tensor("values", values, _layout("BN", values))
    lengths = _checked_lengths(check, "lengths", lengths, values.shape[1])
    return values[torch.arange(values.shape[1], device=values.device) < lengths.unsqueeze(1)]


def to_edge_index(found: Neighbors, lengths: Tensor, *, query_lengths: Tensor | None = None) -> Tensor:
    """`(2, E)` of packed row numbers: neighbours, then queries. The search must have been given the same lengths.

    `lengths` are the points'. Give `query_lengths` unless the points were their own queries.
    """
    check = Arguments("packed.to_edge_index")
    index = check.indices("found.index", neighbors.unpack(check, found).index, "BQk")
    lengths = check.indices("lengths", lengths, "B")
    query_lengths = lengths if query_lengths is None else query_lengths
    query_lengths = _checked_lengths(check, "query_lengths", query_lengths, index.shape[1])
    cloud, query, slot = (index >= 0).nonzero(as_tuple=True)
    neighbor = index[cloud, query, slot]
    if bool(((neighbor >= lengths[cloud]) | (query >= query_lengths[cloud])).any()):
        raise ValueError(f"{check.op}: an edge ends past the lengths; give the search the same lengths")
    return torch.stack([_starts(lengths)[cloud] + neighbor, _starts(query_lengths)[cloud] + query])


def farthest_point_sample(points: Tensor, batch: Tensor, ratio: float, *, start: Tensor | int | None = None) -> Tensor:
    """Packed row numbers of `ceil(ratio * length)` samples of each cloud of `points` `(P, C)`, cloud after cloud."""
    check = Arguments("packed.farthest_point_sample")
    check.floats("points", points, "PC")
    padded, lengths = to_padded(points, batch)
    counts = (lengths * check.number("ratio", ratio, 0, 1)).ceil().long()
    index = fps.farthest_point_sample(padded, max(counts.tolist(), default=0), lengths=lengths, start=start)
    rows = to_packed(torch.where(index >= 0, index + _starts(lengths).unsqueeze(1), -1), counts)
    return rows[rows >= 0]


def _layout(leading: str, values: object) -> str:
    """`leading`, and a letter for each further dimension."""
    return leading + "cdefghij"[: max(values.dim() - len(leading), 0) if isinstance(values, Tensor) else 0]


def _starts(lengths: Tensor) -> Tensor:
    return lengths.cumsum(0) - lengths


def _checked_lengths(check: Arguments, name: str, lengths: Tensor, size: int) -> Tensor:
    lengths = check.indices(name, lengths, "B")
    if bool((wrong := (lengths < 0) | (lengths > size)).any()):
        raise ValueError(f"{check.op}: {name} must be from 0 to {size}, got {int(lengths[wrong][0])}")
    return lengths
