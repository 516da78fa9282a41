"""What the ops and their references return."""

from typing import NamedTuple

from torch import Tensor


class Neighbors(NamedTuple):
    """Both `(B, Q, k)`. Unused slots come last, with index -1 and distance inf."""

    index: Tensor  # type: ignore[assignment]
    sq_dist: Tensor


class Groups(NamedTuple):
    """`values` is `(B, Q, k, 3 + C)`: offsets from the centre, then features. It is zero where `index` is -1."""

    values: Tensor
    index: Tensor  # type: ignore[assignment]


class MatsLoss(NamedTuple):
    """Scalars: `total = entropy + alpha * diversity + beta * self_entropy + gamma * pseudo_label`."""

    total: Tensor
    entropy: Tensor
    diversity: Tensor
    self_entropy: Tensor
    pseudo_label: Tensor
