"""Read a scan's geometry. Nothing here opens any file but the one it is given."""

import os
import stat
from collections.abc import Callable
from pathlib import Path

from toothops.mesh.formats.obj import parse_obj
from toothops.mesh.formats.ply import check_ply_head, parse_ply
from toothops.mesh.formats.polygons import Polygons
from toothops.mesh.formats.stl import check_stl_head, parse_stl
from toothops.mesh.formats.vtp import check_vtp_head, parse_vtp
from toothops.mesh.scan import AnyPath, Mesh, ScanError, blaming

HeadCheck = Callable[[bytes, int], None]
"""Raises ValueError if a file's first bytes and its size show that it is past the limits."""

MAX_FILE_BYTES = 2**30
HEAD_BYTES = 2**16
FORMATS: dict[str, tuple[Callable[[bytes], Polygons], HeadCheck | None]] = {
    ".stl": (parse_stl, check_stl_head),
    ".ply": (parse_ply, check_ply_head),
    ".obj": (parse_obj, None),
    ".vtp": (parse_vtp, check_vtp_head),
}
FORMAT_NAMES = "STL, PLY, OBJ or VTP"


def read_mesh(path: AnyPath) -> Mesh:
    """Read an STL, PLY, OBJ or VTP file, keeping its vertex and face order. Raises ScanError."""
    return read_polygons(Path(path))[0]


def read_polygons(path: Path) -> tuple[Mesh, Polygons]:
    """The mesh, and the parsed file that it came from."""
    with blaming(path):
        if path.suffix.lower() not in FORMATS:
            raise ValueError(f"not a scan: expected an {FORMAT_NAMES} file")
        parse, check_head = FORMATS[path.suffix.lower()]
        polygons = parse(read_limited(path, MAX_FILE_BYTES, check_head))
        faces = polygons.triangles()
    try:
        return Mesh(polygons.vertices, faces), polygons
    except ScanError as error:
        raise ScanError(f"{path}: {error}") from None


def read_limited(path: Path, limit: int, check_head: HeadCheck | None = None) -> bytes:
    """The bytes of a regular, non-empty file of at most `limit` bytes, unless `check_head` refuses it first."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("not a regular file")
    if status.st_size == 0:
        raise ValueError("the file is empty")
    if status.st_size > limit:
        raise ValueError(f"{status.st_size:,} bytes are more than the limit of {limit // 2**20:,} MiB")
    with path.open("rb", buffering=0) as file:
        if check_head:
            check_head(file.read(HEAD_BYTES), status.st_size)
            file.seek(0)
        return file.read()


def starts_with(path: Path, start: bytes) -> bool:
    """Whether this is a readable file with these first bytes."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return file.read(len(start)) == start
