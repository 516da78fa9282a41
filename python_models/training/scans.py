"""The scans of a run. Only their paths and poses stay in memory; each step reads its meshes again."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from python_models.pipeline.clouds import Cloud, Region
from python_models.pipeline.pose import Pose
from python_models.pipeline.report import Reporter
from python_models.semantic import SemanticConfig
from toothops import fdi
from toothops.mesh import Mesh, ScanError


class HasPath(Protocol):
    @property
    def path(self) -> Path: ...


Scan = TypeVar("Scan", bound=HasPath)


@dataclass(frozen=True)
class PosedScan:
    path: Path
    pose: Pose
    jaw: fdi.Jaw


def pose_scans(paths: Sequence[Path], place: Callable[[Path], Scan], reporter: Reporter) -> list[Scan]:
    """Place every scan that can be used, and report the others."""
    scans = []
    for done, path in enumerate(paths, 1):
        try:
            scans.append(place(path))
        except ScanError as error:
            reporter.failure(str(error))
        reporter.progress("Reading scans", done, len(paths))
    if not scans:
        raise ScanError(f"no usable scan among the {len(paths)} found")
    return scans


def sample_batch(meshes: Sequence[Mesh], config: SemanticConfig, rng: np.random.Generator) -> list[Cloud]:
    """One cloud of each posed mesh, all of one size."""
    regions = [Region(mesh, config) for mesh in meshes]
    count = sum(region.point_count for region in regions) // len(regions)
    return [region.sample(rng, count) for region in regions]


def patient_of(path: Path) -> str:
    """The file's name without its jaw, or else the nearest folder's. Equal names in two folders count as one."""
    for name in (path.stem, *(folder.name for folder in path.absolute().parents)):
        words = re.findall(r"\d+|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+", name)
        kept = [word.lower() for word in words if not fdi.jaw_from_name(f"0 {word}")]
        if set(kept) - {"jaw", "arch", "scan"}:
            return " ".join(kept)
    return ""


def split_by_patient(scans: Sequence[Scan], share: float, seed: int) -> tuple[list[Scan], list[Scan]]:
    """Training and validation scans, with `share` of the patients, rounded down, in the second."""
    if not 0 <= share < 1:
        raise ValueError(f"the validation share must be at least 0 and below 1, got {share}")
    patients = sorted({patient_of(scan.path) for scan in scans})
    held = set(np.random.default_rng(seed).permutation(patients)[: int(share * len(patients))])
    return (
        [scan for scan in scans if patient_of(scan.path) not in held],
        [scan for scan in scans if patient_of(scan.path) in held],
    )
