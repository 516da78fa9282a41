"""The scans of a run. Only their paths and poses stay in memory; each step reads its meshes again."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np
import torch

from python_models.pipeline.clouds import Cloud, Region
from python_models.pipeline.pose import Pose
from python_models.pipeline.report import Reporter
from python_models.training.augment import LabelledJaw
from python_models.training.processes import spread
from python_models.training.sharing import batch_counts
from toothops import fdi
from toothops.mesh import ScanError


class HasPath(Protocol):
    @property
    def path(self) -> Path: ...


Scan = TypeVar("Scan", bound=HasPath)
Placed = TypeVar("Placed")


@dataclass(frozen=True)
class PosedScan:
    path: Path
    pose: Pose
    jaw: fdi.Jaw


def pose_scans(paths: Sequence[Path], place: Callable[[Path], Placed], reporter: Reporter) -> Iterator[Placed]:
    """Place every scan that can be used, and report the others. The processes share the work, and each gets all."""

    def attempt(path: Path) -> Placed | ScanError:
        try:
            return place(path)
        except ScanError as error:
            return error

    usable = False
    for done, scan in enumerate(spread(attempt, paths), 1):
        if isinstance(scan, ScanError):
            reporter.failure(str(scan))
        else:
            usable = True
            yield scan
        reporter.progress("Reading scans", done, len(paths))
    if not usable:
        raise ScanError(f"no usable scan among the {len(paths)} found")


def sample_batch(regions: Sequence[Region], rngs: Sequence[np.random.Generator]) -> list[Cloud]:
    """One cloud of each region, all of one size throughout the batch."""
    counts = batch_counts([region.point_count for region in regions])
    return [region.sample(rng, sum(counts) // len(counts)) for region, rng in zip(regions, rngs, strict=True)]


def labelled_batch(jaws: Sequence[LabelledJaw], clouds: Sequence[Cloud]) -> tuple[torch.Tensor, torch.Tensor]:
    """The features of each jaw's cloud, and its points' true classes."""
    classes = fdi.to_class([jaw.labels[cloud.faces.numpy()] for jaw, cloud in zip(jaws, clouds, strict=True)])
    return torch.stack([cloud.features for cloud in clouds]), torch.from_numpy(classes)


def patient_of(path: Path) -> str:
    """The file's name without its jaw, or else the nearest folder's. Equal names in two folders count as one."""
    for name in (path.stem, *(folder.name for folder in path.absolute().parents)):
        words = re.findall(r"\d+|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+", name)
        kept = [word.lower() for word in words if not fdi.jaw_from_name(f"0 {word}")]
        if set(kept) - {"jaw", "arch", "scan"}:
            return " ".join(kept)
    return ""


def check_validation_share(share: float) -> None:
    if not 0 <= share < 1:
        raise ValueError(f"the validation share must be at least 0 and below 1, got {share}")


def split_by_patient(scans: Sequence[Scan], share: float, seed: int) -> tuple[list[Scan], list[Scan]]:
    """Training and validation scans, with `share` of the patients, rounded down, in the second."""
    patients = sorted({patient_of(scan.path) for scan in scans})
    held = set(np.random.default_rng(seed).permutation(patients)[: int(share * len(patients))])
    return (
        [scan for scan in scans if patient_of(scan.path) not in held],
        [scan for scan in scans if patient_of(scan.path) in held],
    )
