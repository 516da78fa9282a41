"""Read a scan's geometry. Nothing here opens any file but the one it is given."""

import stat
from pathlib import Path

from toothops.mesh.formats.obj import parse_obj
from toothops.mesh.formats.ply import parse_ply
from toothops.mesh.formats.polygons import Polygons
from toothops.mesh.formats.stl import parse_stl
from toothops.mesh.formats.vtp import parse_vtp
from toothops.mesh.scan import AnyPath, Mesh, ScanError, blaming

MAX_FILE_BYTES = 2**30
PARSERS = {".stl": parse_stl, ".ply": parse_ply, ".obj": parse_obj, ".vtp": parse_vtp}
FORMAT_NAMES = "STL, PLY, OBJ or VTP"


def read_mesh(path: AnyPath) -> Mesh:
    """Read an STL, PLY, OBJ or VTP file, keeping its vertex and face order. Raises ScanError."""
    return read_polygons(Path(path))[0]


def read_polygons(path: Path) -> tuple[Mesh, Polygons]:
    """The mesh, and the parsed file that it came from."""
    with blaming(path):
        if path.suffix.lower() not in PARSERS:
            raise ValueError(f"not a scan: expected an {FORMAT_NAMES} file")
        polygons = PARSERS[path.suffix.lower()](read_limited(path))
        faces = polygons.triangles()
    try:
        return Mesh(polygons.vertices, faces), polygons
    except ScanError as error:
        raise ScanError(f"{path}: {error}") from None


def read_limited(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """The bytes of a regular, non-empty file of at most `limit` bytes."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("not a regular file")
    if status.st_size == 0:
        raise ValueError("the file is empty")
    if status.st_size > limit:
        raise ValueError(f"{status.st_size:,} bytes are more than the limit of {limit // 2**20:,} MiB")
    return path.read_bytes()
