"""Write files whole or not at all."""

import os
import secrets
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from toothops.mesh.palette import label_colours
from toothops.mesh.scan import AnyPath, Mesh

_PLY_FACE = np.dtype([("size", "u1"), ("corners", "<i4", 3), ("colour", "u1", 3), ("label", "i1")])


def atomic_write(path: AnyPath, data: bytes) -> None:
    """Replace `path` with `data`, creating its folder. After a failure or Ctrl-C the old file is untouched."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            if path.exists():  # A private file stays private.
                partial.chmod(path.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_ply(path: AnyPath, mesh: Mesh, face_labels: ArrayLike) -> None:
    """Write a binary PLY with a colour and a `label` per face. Coordinates are float32 unless that would round them."""
    labels = mesh.checked_labels(face_labels, "face")
    faces = np.empty(len(labels), _PLY_FACE)
    faces["size"], faces["corners"], faces["colour"], faces["label"] = 3, mesh.faces, label_colours(labels), labels
    single = mesh.vertices.astype("<f4")
    kind, vertices = ("float", single) if (single == mesh.vertices).all() else ("double", mesh.vertices.astype("<f8"))
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"element vertex {len(vertices)}",
        *(f"property {kind} {axis}" for axis in "xyz"),
        f"element face {len(faces)}",
        "property list uchar int vertex_indices",
        *(f"property uchar {channel}" for channel in ("red", "green", "blue")),
        "property char label",
        "end_header\n",
    ]
    atomic_write(path, b"".join(["\n".join(header).encode(), vertices.tobytes(), faces.tobytes()]))
