"""Wavefront OBJ through tinyobjloader, which keeps the file's vertex order. Material files are never opened."""

import re

import numpy as np

from toothops.mesh.formats.polygons import Polygons, check_size

_NUMBER = r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d{1,3})?"
_COORDINATES = rf"(?:[ \t]++{_NUMBER}){{3}}[\s#]"
_CORNERS = r"(?:[ \t]++-?\d{1,9}(?:/[-/\d]*+)?){3,}+[ \t]*+[\n#]"
# tinyobjloader reads "nan" and missing coordinates as 0 and "1,5" as 1, and skips short faces, all silently.
_BAD_LINE = re.compile(rf"\n[ \t]*+(v(?=\s)(?!{_COORDINATES})|f(?=\s)(?!{_CORNERS}))", re.ASCII)


def parse_obj(data: bytes) -> Polygons:
    """Parse all objects and groups as one mesh."""
    import tinyobjloader

    check_size(data.count(b"\nf ") + data.count(b"\nf\t"), data.count(b"\nv ") + data.count(b"\nv\t"))
    text = data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").replace("\r", "\n")
    text = "\n" + text.replace("\\\n", " ") + "\n"
    if bad := _BAD_LINE.search(text):
        number = text.count("\n", 0, bad.end())
        line = text[bad.start(1) : bad.start(1) + 60].partition("\n")[0]
        needed = "three finite coordinates with decimal points" if bad[1] == "v" else "three or more vertex numbers"
        raise ValueError(f"line {number} ({line!r}) is damaged or truncated: it needs {needed}")

    config = tinyobjloader.ObjReaderConfig()
    config.triangulate = False
    reader = tinyobjloader.ObjReader()
    if not reader.ParseFromString(re.sub(r"#[^\n]*", "", text), "", config):
        raise ValueError(f"not a valid OBJ: {reader.Error().strip()}")
    # Its numpy_* accessors are faster, but under NumPy 2 they repeat the first value.
    meshes = [shape.mesh for shape in reader.GetShapes()]
    nothing = np.empty(0, dtype=np.int64)
    return Polygons(
        np.array(reader.GetAttrib().vertices).reshape(-1, 3),
        np.concatenate([nothing, *(np.array(mesh.vertex_indices(), dtype=np.int64) for mesh in meshes)]),
        np.concatenate([nothing, *(np.array(mesh.num_face_vertices, dtype=np.int64) for mesh in meshes)]),
    )
