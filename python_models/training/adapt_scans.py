"""A clinic's scans: their poses, and the labels that a method learns from. Only `supervised` reads a scan's own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np

from python_models.pipeline.labelling import Recipe, label_faces
from python_models.pipeline.locate import NotAJawError, locate
from python_models.pipeline.model import Model
from python_models.pipeline.report import Reporter
from python_models.training.augment import LabelledJaw
from python_models.training.scans import PosedScan, pose_scans
from python_models.training.schedule import Method
from toothops import fdi
from toothops.mesh import Mesh, ScanError, named_jaw, read_labelled, read_mesh
from toothops.mesh.sample import Surface

_TEACHER = Recipe(passes=8)  # Labels are made once, so they can afford more samples than `segment` takes.


@dataclass(frozen=True)
class ClinicScan(PosedScan):
    """`confidence` is the source network's on its teeth. Face labels wait in the file `labels`, not in memory."""

    confidence: float
    labels: Path | None = None

    def posed(self) -> Mesh:
        return self.pose.apply(read_mesh(self.path))

    def labelled(self) -> LabelledJaw:
        if self.labels is None:
            raise ValueError(f"{self.path}: it was prepared for a method that needs no labels")
        return LabelledJaw(self.posed(), np.load(self.labels).astype(np.int64))


class ScanPreparer:
    """Gives the usable scans as `method` needs them. Labels go to numbered files in `folder`."""

    def __init__(self, model: Model, method: Method, folder: Path, units: str | None = None) -> None:
        self.model, self.method, self.units = model, method, units
        self._files = (folder / f"{number}.npy" for number in count())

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
        np.save(file := next(self._files), labels.astype(np.int8))
        return replace(scan, labels=file)

    def _labels(self, path: Path, posed: Mesh, jaw: fdi.Jaw) -> fdi.Labels | None:
        if self.method == "supervised":
            return read_labelled(path).face_labels
        if self.method != "distill":
            return None
        return label_faces(self.model, posed, Surface.of(posed), jaw, _TEACHER).face_labels
