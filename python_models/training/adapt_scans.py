"""A clinic's scans: their poses, and the labels that a method learns from. Only `supervised` reads a scan's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import SEEK_END
from pathlib import Path
from typing import IO

import numpy as np

from python_models.pipeline.locate import NotAJawError, locate
from python_models.pipeline.model import Model
from python_models.pipeline.report import Reporter
from python_models.training.adapt_teacher import teacher_labels
from python_models.training.augment import LabelledJaw
from python_models.training.scans import PosedScan, pose_scans
from python_models.training.schedule import Method
from toothops import fdi
from toothops.mesh import Mesh, ScanError, named_jaw, read_labelled, read_mesh


@dataclass(frozen=True)
class ClinicScan(PosedScan):
    """`confidence` is the source network's on its teeth. `labels` reads its face labels, which wait on disk."""

    confidence: float
    labels: Callable[[], fdi.Labels] | None = None

    def posed(self) -> Mesh:
        return self.pose.apply(read_mesh(self.path))

    def labelled(self) -> LabelledJaw:
        if self.labels is None:
            raise ValueError(f"{self.path}: it was prepared for a method that needs no labels")
        return LabelledJaw(self.posed(), self.labels())


class ScanPreparer:
    """Gives the usable scans as `method` needs them. Labels go to `store`, a file open to read and write."""

    def __init__(self, model: Model, method: Method, store: IO[bytes], units: str | None = None) -> None:
        self.model, self.method, self.store, self.units = model, method, store, units

    def prepare(self, paths: Sequence[Path], reporter: Reporter) -> list[ClinicScan]:
        """One process places each scan, and every process stores its labels."""
        return [self._store(scan, labels) for scan, labels in pose_scans(paths, self._place, reporter)]

    def _place(self, path: Path) -> tuple[ClinicScan, fdi.Labels | None]:
        mesh = read_mesh(path)
        try:
            placement = locate(mesh, self.model, self.units)
        except NotAJawError as reason:
            raise ScanError(f"{path}: {reason}") from reason
        if not placement.whole_arch:
            raise ScanError(f"{path}: only part of an arch was found, whose tooth numbers are too unsure to learn from")
        jaw = named_jaw(path) or placement.jaw
        labels = self._labels(path, placement.pose.apply(mesh), jaw)
        if labels is not None and not (fdi.to_class(labels) > 0).any():
            raise ScanError(f"{path}: no tooth is sure enough to learn from")
        return ClinicScan(path, placement.pose, jaw, placement.confidence), labels

    def _store(self, scan: ClinicScan, labels: fdi.Labels | None) -> ClinicScan:
        if labels is None:
            return scan
        start = self.store.seek(0, SEEK_END)
        self.store.write(labels.astype(np.int8).tobytes())
        return replace(scan, labels=partial(self._read, start, len(labels)))

    def _read(self, start: int, count: int) -> fdi.Labels:
        self.store.seek(start)
        return np.frombuffer(self.store.read(count), np.int8).astype(np.int64)

    def _labels(self, path: Path, posed: Mesh, jaw: fdi.Jaw) -> fdi.Labels | None:
        if self.method == "supervised":
            return read_labelled(path).face_labels
        return teacher_labels(self.model, posed, jaw) if self.method == "distill" else None
