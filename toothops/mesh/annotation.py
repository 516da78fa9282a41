"""Weak annotations: the centroid of every tooth, and the masks of only some. Teeth have no numbers here."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toothops import fdi
from toothops.mesh.json_file import json_numbers, read_json_object
from toothops.mesh.labelled import read_labelled
from toothops.mesh.read import read_mesh
from toothops.mesh.scan import AnyPath, Mesh, blaming
from toothops.mesh.write import atomic_write

ANNOTATION_SUFFIX = ".teeth.json"
MAX_TEETH = 32


@dataclass(frozen=True, eq=False)
class Annotation:
    """`centroids` (T, 3) in the mesh's frame. `face_teeth` (F,) is i + 1 in tooth i's mask, -1 unknown, or else 0."""

    mesh: Mesh
    centroids: NDArray[np.float64]
    face_teeth: NDArray[np.int64]

    @staticmethod
    def of(mesh: Mesh, labels: fdi.Labels) -> "Annotation":
        """Every tooth of the face `labels`, primary ones too, with its mask and the centroid of its surface."""
        numbers = np.unique(labels[labels > fdi.GINGIVA])
        centers, areas = mesh.face_centres(), np.linalg.norm(mesh.area_vectors(), axis=1) + 1e-12
        centroids = [np.average(centers[labels == number], 0, areas[labels == number]) for number in numbers]
        face_teeth = np.where(labels > fdi.GINGIVA, np.searchsorted(numbers, labels) + 1, labels)
        return Annotation(mesh, np.reshape(centroids, (-1, 3)), face_teeth)

    @property
    def masked(self) -> NDArray[np.bool_]:
        """(T,): which teeth have a mask."""
        return np.bincount(self.face_teeth.clip(0), minlength=len(self.centroids) + 1)[1:] > 0

    def thinned(self, share: float, rng: np.random.Generator) -> "Annotation":
        """With only a random `share` of the masks; the count is rounded up or down at random, so its mean is exact."""
        teeth = np.flatnonzero(self.masked) + 1
        dropped = rng.permutation(teeth)[int(share * len(teeth) + rng.random()) :]
        return replace(self, face_teeth=np.where(np.isin(self.face_teeth, dropped), 0, self.face_teeth))

    def write(self, scan_path: AnyPath) -> None:
        """Write or replace the annotation file beside the scan."""
        teeth = [
            {"centroid": centroid, "faces": np.flatnonzero(self.face_teeth == tooth).tolist()}
            for tooth, centroid in enumerate(self.centroids.tolist(), 1)
        ]
        atomic_write(Path(scan_path).with_suffix(ANNOTATION_SUFFIX), json.dumps({"teeth": teeth}).encode())


def annotation_file(scan_path: Path) -> Path | None:
    spellings = map(scan_path.with_suffix, (ANNOTATION_SUFFIX, ANNOTATION_SUFFIX.upper(), ".teeth.JSON"))
    return next(filter(Path.exists, spellings), None)


def read_annotation(path: AnyPath) -> Annotation:
    """A scan's NAME.teeth.json, in which case no other label is read, or else its full labels. Raises ScanError."""
    file = annotation_file(Path(path))
    if file is None:
        scan = read_labelled(path)
        return Annotation.of(scan.mesh, scan.face_labels)
    mesh, teeth = read_mesh(path), read_json_object(file).get("teeth")
    with blaming(file):
        if not (isinstance(teeth, list) and 0 < len(teeth) <= MAX_TEETH and all(isinstance(t, dict) for t in teeth)):
            raise ValueError(f"'teeth' must be a list of 1 to {MAX_TEETH} objects")
        face_teeth = np.zeros(len(mesh.faces), np.int64)
        for tooth, entry in enumerate(teeth, 1):
            if unknown := entry.keys() - {"centroid", "faces", "vertices"}:
                raise ValueError(f"tooth {tooth} has the key {min(unknown)!r}; expected centroid, faces or vertices")
            painted = _members(entry, "vertices", len(mesh.vertices), tooth)[mesh.faces].sum(1) >= 2
            mask = painted | _members(entry, "faces", len(mesh.faces), tooth)
            # Where two masks claim a face, neither is known to be right.
            face_teeth[mask] = np.where(face_teeth[mask] == 0, tooth, fdi.UNKNOWN)
        centroids = [_numbers(entry, "centroid", tooth) for tooth, entry in enumerate(teeth, 1)]
        if wrong := [tooth for tooth, centroid in enumerate(centroids, 1) if len(centroid) != 3]:
            raise ValueError(f"tooth {wrong[0]} needs a 'centroid' of three numbers")
    return Annotation(mesh, np.array(centroids), face_teeth)


def _numbers(entry: dict[str, Any], key: str, tooth: int) -> NDArray[np.float64]:
    return json_numbers(entry.get(key) or [], f"{key} of tooth {tooth}")


def _members(entry: dict[str, Any], key: str, count: int, tooth: int) -> NDArray[np.bool_]:
    indices = _numbers(entry, key, tooth)
    if len(wrong := indices[(indices < 0) | (indices >= count) | (indices % 1 != 0)]):
        raise ValueError(f"tooth {tooth}: '{key}' holds {wrong[0]:g}, but the mesh has {key} 0 to {count - 1}")
    members = np.zeros(count, bool)
    members[indices.astype(np.int64)] = True
    return members
