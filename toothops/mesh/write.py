"""Write files whole or not at all."""

import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from toothops.mesh.palette import label_colours
from toothops.mesh.scan import AnyPath, Mesh

_PLY_START = "ply\nformat binary_little_endian 1.0"
RESULT_PLY_START = f"{_PLY_START}\ncomment toothops result"
_PLY_FACE = np.dtype([("size", "u1"), ("corners", "<i4", 3), ("colour", "u1", 3), ("label", "i1")])


def atomic_write(path: AnyPath, data: bytes) -> None:
    """Replace `path` with `data`, creating its folder. After a failure or Ctrl-C the old file is untouched."""
    write_together({Path(path): data})


def write_together(files: Mapping[Path, bytes], obsolete: Iterable[Path] = ()) -> None:
    """Replace `files` and remove `obsolete`, once all are on the disk: a full disk or Ctrl-C does not mix two sets."""
    partials = {path: path.with_name(f".{secrets.token_hex(8)}.partial") for path in files}
    removed = list(obsolete)
    try:
        for path, partial in partials.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with _naming(path), partial.open("xb") as file:
                if path.exists():  # A private file stays private.
                    partial.chmod(path.stat().st_mode)
                file.write(files[path])
                file.flush()
                os.fsync(file.fileno())
        try:
            _move_into_place(partials, removed)
        except KeyboardInterrupt:
            _move_into_place({path: partial for path, partial in partials.items() if partial.exists()}, removed)
            raise
    finally:
        for partial in filter(Path.exists, partials.values()):
            partial.unlink()


def _move_into_place(partials: Mapping[Path, Path], obsolete: list[Path]) -> None:
    for path, partial in partials.items():
        with _naming(path):
            partial.replace(path)
    for path in obsolete:
        path.unlink(missing_ok=True)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Errors name the file that was asked for, not its hidden stand-in."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def write_ply(path: AnyPath, mesh: Mesh, face_labels: ArrayLike) -> None:
    """Write a binary PLY with a colour and a `label` per face. Coordinates are float32 unless that would round them."""
    atomic_write(path, encode_ply(mesh, face_labels))


def encode_ply(mesh: Mesh, face_labels: ArrayLike, *, is_result: bool = False) -> bytes:
    """The content of `write_ply`'s file. A result begins with RESULT_PLY_START, which tells it from a scan."""
    labels = mesh.checked_labels(face_labels, "face")
    faces = np.empty(len(labels), _PLY_FACE)
    faces["size"], faces["corners"], faces["colour"], faces["label"] = 3, mesh.faces, label_colours(labels), labels
    single = mesh.vertices.astype("<f4")
    kind, vertices = ("float", single) if (single == mesh.vertices).all() else ("double", mesh.vertices.astype("<f8"))
    header = [
        RESULT_PLY_START if is_result else _PLY_START,
        f"element vertex {len(vertices)}",
        *(f"property {kind} {axis}" for axis in "xyz"),
        f"element face {len(faces)}",
        "property list uchar int vertex_indices",
        *(f"property uchar {channel}" for channel in ("red", "green", "blue")),
        "property char label",
        "end_header\n",
    ]
    return b"".join(["\n".join(header).encode(), vertices.tobytes(), faces.tobytes()])
