"""Time and memory of `read_mesh` in each format, beside trimesh: `python -m benchmarks.reading 200000 2000000`."""

import argparse
import math
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
import trimesh

from benchmarks.machine import peak_bytes
from toothops.mesh import Mesh, read_mesh, write_ply


def rough_sheet(face_count: int) -> Mesh:
    """A grid with six digits of noise in each coordinate, and its faces in random order."""
    side, rng = math.ceil(math.sqrt(face_count / 2)) + 1, np.random.default_rng(0)
    number = np.arange(side * side).reshape(side, side)
    a, b, c, d = (corner.ravel() for corner in (number[:-1, :-1], number[1:, :-1], number[1:, 1:], number[:-1, 1:]))
    faces = np.stack([a, b, c, a, c, d], axis=1).reshape(-1, 3)[:face_count]
    vertices = np.stack([*np.divmod(number.ravel(), side), np.zeros(side * side)], axis=1) + rng.random((side**2, 3))
    return Mesh((vertices * 60 / side - 30).astype(np.float32).astype(float), rng.permutation(faces))


def _lines(pattern: str, rows: np.ndarray) -> str:
    return (pattern * len(rows)) % tuple(rows.ravel().tolist())


def write_binary_stl(path: Path, mesh: Mesh) -> None:
    facets = np.zeros(len(mesh.faces), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
    facets["corners"] = mesh.vertices[mesh.faces]
    path.write_bytes(bytes(80) + len(facets).to_bytes(4, "little") + facets.tobytes())


def write_ascii_stl(path: Path, mesh: Mesh) -> None:
    corners = np.array(_lines("   vertex %e %e %e\n", mesh.vertices).splitlines(keepends=True), dtype=object)
    facet = " facet normal 0.000000e+00 0.000000e+00 1.000000e+00\n  outer loop\n%s%s%s  endloop\n endfacet\n"
    path.write_text(f"solid sheet\n{_lines(facet, corners[mesh.faces])}endsolid sheet\n")


def write_binary_ply(path: Path, mesh: Mesh) -> None:
    write_ply(path, mesh, np.zeros(len(mesh.faces)))


def write_ascii_ply(path: Path, mesh: Mesh) -> None:
    header = ["ply", "format ascii 1.0", f"element vertex {len(mesh.vertices)}"]
    header += [f"property float {axis}" for axis in "xyz"]
    header += [f"element face {len(mesh.faces)}", "property list uchar int vertex_indices", "end_header\n"]
    path.write_text("\n".join(header) + _lines("%f %f %f\n", mesh.vertices) + _lines("3 %d %d %d\n", mesh.faces))


def write_obj(path: Path, mesh: Mesh) -> None:
    path.write_text(_lines("v %f %f %f 0.502 0.502 0.502\n", mesh.vertices) + _lines("f %d %d %d\n", mesh.faces + 1))


def write_vtp(path: Path, mesh: Mesh) -> None:
    from vtkmodules.vtkIOPLY import vtkPLYReader
    from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

    write_binary_ply(path, mesh)
    reader, writer = vtkPLYReader(), vtkXMLPolyDataWriter()
    reader.SetFileName(str(path))
    reader.Update()
    writer.SetInputData(reader.GetOutput())
    writer.SetFileName(str(path))
    writer.SetCompressionLevel(1)
    writer.Write()


WRITERS = {
    "binary.stl": write_binary_stl,
    "ascii.stl": write_ascii_stl,
    "binary.ply": write_binary_ply,
    "ascii.ply": write_ascii_ply,
    "coloured.obj": write_obj,
    "compressed.vtp": write_vtp,
}


def measured(read: Callable[[], object], repeats: int) -> str:
    """The least CPU time, and the most memory."""
    times, peaks = [], []
    for _ in range(repeats):
        start = time.process_time()
        peaks.append(peak_bytes(read, torch.device("cpu")))
        times.append(time.process_time() - start)
    return f"{min(times):.3f} s, {max(peaks) / 1e6:.0f} MB"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faces", type=int, nargs="+")
    parser.add_argument("--formats", nargs="+", choices=list(WRITERS), default=list(WRITERS))
    parser.add_argument("--trimesh", action="store_true", help="also time trimesh, which welds only the STL files")
    options = parser.parse_args(arguments)
    for count in options.faces:
        mesh, repeats = rough_sheet(count), 3 if count < 1_000_000 else 1
        for name in options.formats:
            with tempfile.TemporaryDirectory() as folder:
                WRITERS[name](path := Path(folder, name), mesh)
                row = f"{count:,} faces, {name}, {path.stat().st_size / 1e6:.0f} MB: "
                row += measured(partial(read_mesh, path), repeats)
                if options.trimesh and path.suffix != ".vtp":
                    row += "; trimesh " + measured(partial(trimesh.load, path, process=path.suffix == ".stl"), 1)
                print(row, flush=True)


if __name__ == "__main__":
    main()
