"""The mesh, the labelled scan, and the error that names a bad file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from toothops import fdi

AnyPath = str | PathLike[str]
Level = Literal["face", "vertex"]


class ScanError(ValueError):
    """A scan or label file that cannot be used. The message names the file and the cause."""


@contextmanager
def blaming(path: AnyPath) -> Iterator[None]:
    """Turn a ValueError or OSError into a ScanError that names `path`."""
    try:
        yield
    except ScanError:
        raise
    except OSError as error:
        raise ScanError(f"{path}: {error.strerror or error}") from error
    except ValueError as error:
        raise ScanError(f"{path}: {error}") from error


@dataclass(frozen=True, eq=False)
class Mesh:
    """Finite float64 `vertices` (V, 3) and at least one triangle of int64 indices into them, `faces` (F, 3)."""

    vertices: NDArray[np.float64]
    faces: NDArray[np.int64]

    def __post_init__(self) -> None:
        vertices, faces = np.ascontiguousarray(self.vertices, dtype=np.float64), np.asarray(self.faces)
        if faces.size == 0:
            raise ScanError("the mesh has no faces")
        for name, array in (("vertices", vertices), ("faces", faces)):
            if array.ndim != 2 or array.shape[1] != 3:
                raise ScanError(f"{name} must have shape (N, 3), not {array.shape}")
        if faces.dtype.kind not in "iu":
            raise ScanError(f"faces must be integers, not {faces.dtype}")
        if not np.isfinite(vertices).all():
            broken = np.flatnonzero(~np.isfinite(vertices).all(axis=1))
            raise ScanError(f"vertex {broken[0]} has a NaN or infinite coordinate ({len(broken)} in all)")
        for index in (faces.min(), faces.max()):
            if not 0 <= index < len(vertices):
                raise ScanError(f"a face uses vertex {index}, but there are {len(vertices)} vertices")
        object.__setattr__(self, "vertices", vertices)
        object.__setattr__(self, "faces", np.ascontiguousarray(faces, dtype=np.int64))

    def face_centres(self) -> NDArray[np.float64]:
        """The centroid of each face, (F, 3)."""
        first, second, third = self._corners()
        return (first + second + third) / 3

    def area_vectors(self) -> NDArray[np.float64]:
        """Each face's normal, scaled to its area, (F, 3)."""
        first, second, third = self._corners()
        return np.cross(second - first, third - first) / 2

    def _corners(self) -> list[NDArray[np.float64]]:
        return [self.vertices.take(corner, axis=0) for corner in self.faces.T]

    def checked_labels(self, labels: ArrayLike, level: Level) -> fdi.Labels:
        """Return one valid FDI label per face or vertex as int64, or raise ValueError."""
        values = fdi.checked(labels)
        count, items = (len(self.faces), "faces") if level == "face" else (len(self.vertices), "vertices")
        if values.ndim != 1:
            raise ValueError(f"labels must be a flat list, not of shape {values.shape}")
        if len(values) != count:
            raise ValueError(f"{len(values)} labels for a mesh of {count} {items}")
        return values


@dataclass(frozen=True, eq=False)
class LabelledScan:
    """A mesh with FDI labels. `level` says which of the two arrays was given; the other is derived from it."""

    mesh: Mesh
    face_labels: fdi.Labels
    vertex_labels: fdi.Labels
    jaw: fdi.Jaw
    level: Level = "face"
