"""A segmented scan, and the files that hold it."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from python_models.pipeline.result_files import ResultFiles
from toothops import fdi
from toothops.mesh import Mesh, faces_to_vertices
from toothops.mesh.find import TOOTH_FOLDER_SUFFIX
from toothops.mesh.render import encode_png
from toothops.mesh.scan import AnyPath
from toothops.mesh.shade import Scene
from toothops.mesh.viewer import encode_html
from toothops.mesh.write import encode_ply, write_together


@dataclass(frozen=True)
class Tooth:
    """`centroid` is in the scan's own frame and units; `confidence` is from 0 to 1, and not calibrated."""

    fdi: int
    centroid: tuple[float, ...]
    confidence: float


@dataclass(frozen=True, eq=False)
class Segmentation:
    """FDI labels of `mesh`. `mesh.vertices @ rotation.T` has +z occlusal and -y anterior.

    `jaw` is None only if it was not named and no teeth were found.
    """

    mesh: Mesh
    jaw: fdi.Jaw | None
    face_labels: fdi.Labels
    teeth: tuple[Tooth, ...]
    warnings: tuple[str, ...]
    rotation: np.ndarray

    @cached_property
    def labels(self) -> fdi.Labels:
        """The FDI number of each vertex."""
        return faces_to_vertices(self.mesh, self.face_labels)

    @property
    def instances(self) -> fdi.Labels:
        """For each vertex, 0 for gingiva or else its tooth's place in `teeth`, from 1."""
        return np.searchsorted([fdi.GINGIVA, *(tooth.fdi for tooth in self.teeth)], self.labels)

    def tooth_mesh(self, number: int) -> Mesh:
        """The faces of one tooth, in the scan's own frame and units. The surface is open at the gum."""
        if not (faces := self.mesh.faces[self.face_labels == number]).size:
            raise ValueError(f"no face is labelled {number}")
        used, corners = np.unique(faces, return_inverse=True)
        return Mesh(self.mesh.vertices[used], corners.reshape(-1, 3))

    def write(self, folder: AnyPath, name: str, *, html: bool = False, tooth_meshes: bool = False) -> None:
        """Write NAME.ply, NAME.png and NAME.json, and on request NAME.html and NAME.teeth/FDI.ply.

        An earlier result of that name is replaced as a whole, its page and tooth meshes included.
        """
        files = ResultFiles(Path(folder), name)
        with ThreadPoolExecutor(1) as beside:
            description = beside.submit(self._description, name)
            ply = beside.submit(encode_ply, self.mesh, self.face_labels, is_result=True)
            scene = Scene.of(self.mesh, self.face_labels, self.rotation)
            png = encode_png(scene, name)
        contents = {
            files.path(".ply"): ply.result(),
            files.path(".png"): png,
            files.path(".json"): description.result(),
        }
        if html:
            confidences = {tooth.fdi: tooth.confidence for tooth in self.teeth}
            contents[files.path(".html")] = encode_html(scene, name, confidences, self.warnings)
        for tooth in self.teeth if tooth_meshes else ():
            mesh = self.tooth_mesh(tooth.fdi)
            contents[files.tooth(tooth.fdi)] = encode_ply(mesh, np.full(len(mesh.faces), tooth.fdi), is_result=True)
        try:
            write_together(contents, set(files.affected(html)) - contents.keys())
        finally:
            with suppress(OSError):  # Only an empty folder goes.
                files.path(TOOTH_FOLDER_SUFFIX).rmdir()

    def _description(self, name: str) -> bytes:
        content = {
            "id_patient": name.removesuffix(f"_{self.jaw}"),
            "jaw": self.jaw,
            "teeth": [asdict(tooth) for tooth in self.teeth],
            "warnings": self.warnings,
        }
        lists = {"labels": self.labels, "instances": self.instances, "face_labels": self.face_labels}
        start = json.dumps(content, separators=(",", ":")).encode().removesuffix(b"}")
        return start + b"".join(b',"%b":%b' % (key.encode(), _json_list(ids)) for key, ids in lists.items()) + b"}"


def _json_list(values: fdi.Labels) -> bytes:
    """Small whole numbers as JSON, by table look-up: `json.dumps` takes ten times as long."""
    lowest = values.min()
    words = np.array([b"%d," % number for number in range(lowest, values.max() + 1)], dtype="S4")
    return b"[%b]" % words.take(values - lowest).tobytes().translate(None, b"\0").removesuffix(b",")
