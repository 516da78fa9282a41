"""A small labelled jaw, writers that share no code with the readers, and the folder of real scans."""

import json
import os
import struct
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import trimesh

from toothops.synthetic import JawConfig, generate_jaw

SQUARE = np.array([[0, 0, 0], [1.5, 0, 0], [1.5, 1, 0], [0, 1, -0.25]])
SQUARE_FACES = np.array([[0, 1, 2], [0, 2, 3]])
IOSSEG_COLOURS = {0: (255, 255, 255)}
IOSSEG_COLOURS |= {31: (255, 48, 48), 32: (0, 191, 255), 33: (255, 165, 0), 34: (202, 255, 112), 35: (200, 255, 255)}
IOSSEG_COLOURS |= {36: (255, 228, 255), 37: (255, 155, 255), 41: (139, 0, 0), 42: (144, 238, 144), 43: (0, 139, 139)}
IOSSEG_COLOURS |= {44: (0, 0, 139), 45: (139, 0, 139), 46: (255, 105, 180), 47: (230, 230, 250)}


def real_scans(subfolder):
    if not os.environ.get("TOOTHOPS_SCANS"):
        pytest.skip("TOOTHOPS_SCANS does not name a folder of real scans")
    return Path(os.environ["TOOTHOPS_SCANS"]) / subfolder


@cache
def small_jaw(jaw="lower"):
    return generate_jaw(0, jaw, JawConfig(spacing=1.5))


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict):
        content = json.dumps(content, default=np.ndarray.tolist)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def stl(vertices=SQUARE, faces=SQUARE_FACES, text=False):
    exported = trimesh.Trimesh(vertices, faces, process=False).export(file_type="stl_ascii" if text else "stl")
    return exported.encode() if text else exported


def obj(vertices=SQUARE, faces=SQUARE_FACES):
    rows = [("v", *row) for row in vertices.tolist()] + [("f", *row) for row in (faces + 1).tolist()]
    return "".join(" ".join(map(str, row)) + "\n" for row in rows).encode()


def ply(vertices=SQUARE, faces=SQUARE_FACES, encoding="binary_little_endian", face_data=None, vertex_data=None):
    """`faces` may differ in length; the data map property names to one short integer per item."""
    face_data, vertex_data = face_data or {}, vertex_data or {}
    header = ["ply", f"format {encoding} 1.0", f"element vertex {len(vertices)}"]
    header += [f"property float {axis}" for axis in "xyz"] + [f"property short {name}" for name in vertex_data]
    header += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
    header += [f"property short {name}" for name in face_data] + ["end_header\n"]
    records = [
        ("3f" + "h" * len(extra), (*point, *extra))
        for point, *extra in zip(vertices, *vertex_data.values(), strict=True)
    ] + [
        (f"B{len(face)}i" + "h" * len(extra), (len(face), *face, *extra))
        for face, *extra in zip(faces, *face_data.values(), strict=True)
    ]
    if encoding == "ascii":
        body = "".join(" ".join(map(str, values)) + "\n" for _, values in records).encode()
    else:
        body = b"".join(struct.pack("<>"["big" in encoding] + code, *values) for code, values in records)
    return "\n".join(header).encode() + body


def vtp(vertices=SQUARE, faces=SQUARE_FACES, face_labels=None):
    pytest.importorskip("vtkmodules", reason="reading VTP needs the optional vtk package")

    def array(kind, name, values, width=1):
        numbers = " ".join(map(str, np.ravel(values)))
        return (
            f'<DataArray type="{kind}" Name="{name}" NumberOfComponents="{width}" format="ascii">{numbers}</DataArray>'
        )

    labels = "" if face_labels is None else array("Float32", "Label", face_labels)
    polygons = array("Int64", "connectivity", faces) + array("Int64", "offsets", 3 + 3 * np.arange(len(faces)))
    return (
        f'<VTKFile type="PolyData">\n<PolyData><Piece NumberOfPoints="{len(vertices)}" NumberOfPolys="{len(faces)}">\n'
        f"<CellData>{labels}</CellData><Points>{array('Float32', 'Points', vertices, 3)}</Points>\n"
        f"<Polys>{polygons}</Polys></Piece></PolyData>\n</VTKFile>\n"
    ).encode()
