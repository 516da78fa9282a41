"""One batch, shared among the processes so that they learn what a single process would."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch

from python_models.training.processes import from_each, process_count, rank
from toothops.distributed import Ranks


@dataclass
class _BatchRanks(Ranks):
    scans: int = 0  # those that this process runs on, within `own_scans`

    @property
    def size(self) -> int:
        return super().size if self.scans else 1


# Sums and means over the whole batch. Outside `own_scans` they are this process's alone, and so are the norms.
BATCH = _BatchRanks()


@contextmanager
def own_scans(scans: np.ndarray) -> Iterator[np.ndarray]:
    """This process's part of a batch. One that is left without any runs on a stand-in, which counts for nothing."""
    own = np.array_split(scans, process_count())[rank()]
    BATCH.scans, BATCH.counted = max(len(own), 1), len(own) > 0
    try:
        yield own if BATCH.counted else scans[:1]
    finally:
        BATCH.scans, BATCH.counted = 0, True


def scan_rngs(scans: np.ndarray, rng: np.random.Generator) -> list[np.random.Generator]:
    """A generator for each scan, which is the same whichever process has that scan."""
    key = rng.integers(2**63)
    return [np.random.default_rng([key, scan]) for scan in scans]


def batch_means(losses: Mapping[str, torch.Tensor]) -> Mapping[str, torch.Tensor]:
    """From means over this process's scans to means over the batch. Those that already are stay as they are."""
    if BATCH.size == 1:
        return losses
    means = BATCH.mean(torch.stack(list(losses.values())).expand(BATCH.scans, -1))
    return dict(zip(losses, means.unbind(), strict=True))


def batch_counts(counts: list[int]) -> list[int]:
    """From a count for each of this process's scans to one for each of the batch's."""
    if BATCH.size == 1:
        return counts
    return [count for theirs in from_each(counts if BATCH.counted else []) for count in theirs]
