"""Read a scan together with its labels, wherever they are kept."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from toothops import fdi
from toothops.mesh.find import named_jaw
from toothops.mesh.formats.polygons import Polygons
from toothops.mesh.label_colours import labels_from_colours
from toothops.mesh.label_json import LabelFile, label_file_beside, read_label_file
from toothops.mesh.label_meshsegnet import is_meshsegnet, meshsegnet_to_fdi
from toothops.mesh.read import read_polygons
from toothops.mesh.scan import AnyPath, LabelledScan, Level, Mesh, blaming
from toothops.mesh.transfer import faces_to_vertices, vertices_to_faces

LabelsByLevel = dict[Level, fdi.Labels]


def read_labelled(path: AnyPath) -> LabelledScan:
    """Read a scan and its FDI labels: a JSON file beside it, a `label` array in it, or its colours and a table.

    Raises ScanError if there are none, or if the sources disagree about the labels or the jaw.
    """
    return read_with_label_file(Path(path))[0]


def read_with_label_file(path: Path) -> tuple[LabelledScan, LabelFile]:
    """`read_labelled`, and the JSON file beside the scan: one without labels if there is none."""
    mesh, polygons = read_polygons(path)
    with blaming(path):
        beside = label_file_beside(path)
        label_file = read_label_file(beside, mesh) if beside else LabelFile(path, {})
        claims = {"its path": named_jaw(path), "its JSON file": label_file.jaw}
        jaw = _agreed_jaw(claims)
        embedded = _label_array(path, mesh, polygons, jaw)
        if embedded and label_file.labels and not _agree(mesh, embedded, label_file.labels):
            raise ValueError("its own labels differ from those in the JSON file beside it; keep only one of them")
        given = embedded or label_file.labels or _painted_labels(path, polygons, jaw)
        if not given:
            raise ValueError(
                f"no labels found: expected {path.stem}.json beside it with a 'labels' list, a 'label' array in the "
                "file, or colours with a colours.json table in the same folder"
            )
        level: Level = "face" if "face" in given else "vertex"
        jaw = _agreed_jaw(claims | {"its tooth numbers": fdi.jaw_from_labels(given[level])})
        if jaw is None:
            raise ValueError("no tooth is labelled and nothing names the jaw; put 'upper' or 'lower' in its name")
    scan = LabelledScan(mesh, labels_at(mesh, given, "face"), labels_at(mesh, given, "vertex"), jaw, level)
    return scan, label_file


def labels_at(mesh: Mesh, given: LabelsByLevel, level: Level) -> fdi.Labels:
    """The labels at `level`: as given, or else carried over from the other level."""
    if level in given:
        return given[level]
    return vertices_to_faces(mesh, given["vertex"]) if level == "face" else faces_to_vertices(mesh, given["face"])


def _agree(mesh: Mesh, first: LabelsByLevel, second: LabelsByLevel) -> bool:
    levels = first.keys() & second.keys() or first.keys() | second.keys()
    return any(np.array_equal(labels_at(mesh, first, level), labels_at(mesh, second, level)) for level in levels)


def _agreed_jaw(claims: dict[str, fdi.Jaw | None]) -> fdi.Jaw | None:
    stated = {source: jaw for source, jaw in claims.items() if jaw}
    if len(set(stated.values())) > 1:
        raise ValueError("the jaw is " + " but ".join(f"{jaw} by {source}" for source, jaw in stated.items()))
    return next(iter(stated.values()), None)


def _label_array(path: Path, mesh: Mesh, polygons: Polygons, jaw: fdi.Jaw | None) -> LabelsByLevel:
    for level, values in _columns(polygons, "label").items():
        labels = values[:, 0]
        if path.suffix.lower() == ".vtp" and is_meshsegnet(labels):
            labels = meshsegnet_to_fdi(labels, mesh.face_centres() if level == "face" else mesh.vertices, jaw)
        return {level: mesh.checked_labels(labels, level)}
    return {}


def _painted_labels(path: Path, polygons: Polygons, jaw: fdi.Jaw | None) -> LabelsByLevel:
    for level, colours in _columns(polygons, "red", "green", "blue").items():
        # Editors save one plain colour at the level that nobody painted.
        if (colours != colours[0]).any() and (labels := labels_from_colours(colours, path, jaw)) is not None:
            return {level: labels}
    return {}


def _columns(polygons: Polygons, *names: str) -> dict[Level, NDArray]:
    """The named arrays side by side, at each level that has them all, faces first."""
    found: dict[Level, NDArray] = {}
    if polygons.face_data.keys() >= set(names):
        found["face"] = polygons.per_triangle(np.stack([polygons.face_data[name] for name in names], axis=1))
    if polygons.vertex_data.keys() >= set(names):
        found["vertex"] = np.stack([polygons.vertex_data[name] for name in names], axis=1)
    return found
