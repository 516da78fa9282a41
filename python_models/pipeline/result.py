"""A segmented scan, and the three files that hold it."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from toothops import fdi
from toothops.mesh import Mesh, atomic_write, faces_to_vertices, render_png, write_ply
from toothops.mesh.scan import AnyPath


@dataclass(frozen=True)
class Tooth:
    """`centroid` is in the scan's own frame and units; `confidence` is the mean probability of `fdi` over the crown."""

    fdi: int
    centroid: tuple[float, ...]
    confidence: float


@dataclass(frozen=True, eq=False)
class Segmentation:
    """FDI labels of `mesh`. `mesh.vertices @ rotation.T` has +z occlusal and -y anterior.

    `jaw` is None only if it was not named and no teeth were found.
    """

    mesh: Mesh
    jaw: fdi.Jaw | None
    face_labels: fdi.Labels
    teeth: tuple[Tooth, ...]
    warnings: tuple[str, ...]
    rotation: np.ndarray

    @cached_property
    def labels(self) -> fdi.Labels:
        """The FDI number of each vertex."""
        return faces_to_vertices(self.mesh, self.face_labels)

    @property
    def instances(self) -> fdi.Labels:
        """For each vertex, 0 for gingiva or else its tooth's place in `teeth`, from 1."""
        return np.searchsorted([fdi.GINGIVA, *(tooth.fdi for tooth in self.teeth)], self.labels)

    def write(self, folder: AnyPath, name: str) -> None:
        """Write or replace NAME.ply, NAME.png and, last, NAME.json."""
        ply, png, description = result_paths(folder, name)
        content = {
            "id_patient": name.removesuffix(f"_{self.jaw}"),
            "jaw": self.jaw,
            "teeth": [asdict(tooth) for tooth in self.teeth],
            "warnings": self.warnings,
            "labels": self.labels.tolist(),
            "instances": self.instances.tolist(),
            "face_labels": self.face_labels.tolist(),
        }
        write_ply(ply, self.mesh, self.face_labels)
        render_png(png, self.mesh, self.face_labels, self.rotation, name)
        atomic_write(description, json.dumps(content, separators=(",", ":")).encode())


def result_paths(folder: AnyPath, name: str) -> list[Path]:
    return [Path(folder, f"{name}.{suffix}") for suffix in ("ply", "png", "json")]
