"""Wavefront OBJ: the `v` and `f` lines, in the file's order. Material files are never opened."""

import codecs
import io
import re

import numpy as np
from numpy.typing import NDArray

from toothops.mesh.formats.polygons import MAX_FACES, Polygons, check_size

# A run of vertex lines, or one of face lines.
_RUN = re.compile(rb"((?:\n[ \t]*+v(?!\S).*+)++)|((?:\n[ \t]*+f(?!\S).*+)++)")
_NUMBER = rb"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?"
_COORDINATES = rb"(?:[ \t]++%s){3}[\s#]" % _NUMBER
_CORNERS = rb"(?:[ \t]++-?0*+[1-9]\d*+(?:/\S*+)?){3,}+[ \t]*+[\n#]"
_BAD_LINE = re.compile(rb"\n[ \t]*+(v(?=\s)(?!%s)|f(?=\s)(?!%s))" % (_COORDINATES, _CORNERS))


def parse_obj(data: bytes) -> Polygons:
    """Parse all objects and groups as one mesh."""
    if len(data) > MAX_FACES * len("f 1 2 3"):  # No header tells, but counting plain lines takes no memory.
        check_size(data.count(b"\nf "), data.count(b"\nv "))
    text = data.removeprefix(codecs.BOM_UTF8)
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    text = b"\n%s\n" % (re.sub(rb"#.*", b"", text).replace(b"\\\n", b" "))
    runs = _RUN.findall(text)
    counts = np.array([(vertices.count(b"\n"), faces.count(b"\n")) for vertices, faces in runs], int).reshape(-1, 2)
    vertex_count, face_count = counts.sum(axis=0).tolist()
    check_size(face_count, vertex_count)
    if not face_count or not vertex_count:
        raise ValueError(f"the mesh has no {'vertices' if face_count else 'faces'}")
    try:
        vertices = np.loadtxt(io.BytesIO(b"".join(run for run, _ in runs)), usecols=(1, 2, 3), comments=None, ndmin=2)
        corners, sizes = _parse_faces(b"".join(run for _, run in runs), face_count)
    except ValueError as error:
        raise ValueError(_first_fault(text)) from error
    if corners.min() > 0:
        return Polygons(vertices, corners - 1, sizes)
    # Negative numbers count back from the vertices above their line.
    above = np.repeat(np.repeat(np.cumsum(counts[:, 0]), counts[:, 1]), sizes)
    return Polygons(vertices, corners + np.where(corners < 0, above, -1), sizes)


def _parse_faces(lines: bytes, count: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """All vertex numbers, and how many each line has. No vertex is number 0, so a 0 can stand for each `f`."""
    lines = re.sub(rb"/(?<=\d/)\S*+", b"", lines)
    numbers = np.fromstring(lines.replace(b"f", b"0") + b" 0", np.int64, sep=" ")
    sizes = np.diff(np.flatnonzero(numbers == 0)) - 1
    if not len(sizes) == lines.count(b"f") == count or sizes.min() < 3:
        raise ValueError("a face line is damaged")
    return numbers[numbers != 0], sizes


def _first_fault(text: bytes) -> str:
    bad = _BAD_LINE.search(text)
    if bad is None:
        return "a vertex or face line is damaged"
    number = text.count(b"\n", 0, bad.end())
    line = text[bad.start(1) : bad.start(1) + 60].partition(b"\n")[0].decode(errors="replace")
    needed = (
        "three finite coordinates with decimal points" if bad[1] == b"v" else "three or more vertex numbers, from 1"
    )
    return f"line {number} ({line!r}) is damaged or truncated: it needs {needed}"
