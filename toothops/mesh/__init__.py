"""Triangle meshes of jaws: finding, reading, writing and drawing them."""

from typing import TYPE_CHECKING, Any

from toothops.mesh.find import find_scans, named_jaw
from toothops.mesh.labelled import read_labelled
from toothops.mesh.read import read_mesh
from toothops.mesh.scan import LabelledScan, Mesh, ScanError
from toothops.mesh.transfer import faces_to_vertices, vertices_to_faces
from toothops.mesh.write import atomic_write, write_ply

if TYPE_CHECKING:
    from toothops.mesh.render import render_png

__all__ = [
    "LabelledScan",
    "Mesh",
    "ScanError",
    "atomic_write",
    "faces_to_vertices",
    "find_scans",
    "named_jaw",
    "read_labelled",
    "read_mesh",
    "render_png",
    "vertices_to_faces",
    "write_ply",
]


def __getattr__(name: str) -> Any:
    """Pillow loads only for those who draw, so that the benchmarks run without it."""
    if name != "render_png":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from toothops.mesh.render import render_png

    return render_png
