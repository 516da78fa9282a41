"""The arithmetic and the memory traffic of each op in float32, counting every input and output once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise


@dataclass(frozen=True)
class Cost:
    flops: float
    bytes: float


def search(batch: int, queries: int, points: int, channels: int, k: int) -> Cost:
    """In 3-D, the distances to the answers alone. In feature space, the dense product, which pruning can beat."""
    pairs = batch * queries * (min(k, points) if channels <= 3 else points)
    return Cost(2 * channels * pairs, batch * (4 * channels * (queries + points) + 12 * queries * k))


def sampling(batch: int, points: int, count: int) -> Cost:
    return Cost(8 * batch * points, batch * (12 * points + 8 * count))


def gathering(batch: int, queries: int, points: int, channels: int, k: int, *, summed: bool = False) -> Cost:
    """Forward and backward. `summed` is interpolation, which writes a row per query rather than per slot."""
    slots = batch * queries * k
    rows = batch * queries if summed else slots
    return Cost(4 * slots * channels, 2 * (4 * channels * (batch * points + rows) + 8 * slots))


def edge_mlp(batch: int, queries: int, points: int, channels: int, k: int, widths: Sequence[int]) -> Cost:
    """Forward and backward: three products a layer, the first per point and the others per edge."""
    first = batch * (queries + points) * channels * widths[0]
    later = batch * queries * k * sum(before * after for before, after in pairwise(widths))
    return Cost(6 * (first + later), 2 * batch * (4 * points * channels + queries * (8 * k + 4 * widths[-1])))


def mats_loss(batch: int, points: int, classes: int, width: int) -> Cost:
    """Forward and backward: two prototype products; the inputs read twice and their gradients written."""
    return Cost(4 * batch * points * classes * width, 12 * batch * points * (classes + width))


def assignment(batch: int, rows: int, columns: int) -> Cost:
    return Cost(2 * batch * rows * columns, batch * rows * (4 * columns + 8))


def suppression(batch: int, count: int) -> Cost:
    return Cost(8 * batch * count, 17 * batch * count)
