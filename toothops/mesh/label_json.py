"""Label files: the 3DTeethSeg'22 challenge's JSON, with our optional `face_labels`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from toothops import fdi
from toothops.mesh.json_file import json_jaw, json_numbers, read_json_object
from toothops.mesh.scan import Level, Mesh, blaming
from toothops.mesh.transfer import faces_to_vertices

_KEYS: dict[Level, str] = {"face": "face_labels", "vertex": "labels"}


@dataclass(frozen=True, eq=False)
class LabelFile:
    """A JSON file's labels, by level (none if it is some other JSON), its jaw, and its `instances` as they stand."""

    path: Path
    labels: dict[Level, fdi.Labels]
    jaw: fdi.Jaw | None = None
    instances: object = None


def label_file_beside(scan: Path) -> Path | None:
    return next(filter(Path.exists, map(scan.with_suffix, (".json", ".JSON"))), None)


def read_label_file(path: Path, mesh: Mesh) -> LabelFile:
    """Read the labels of `mesh`, checking their count and values. Raises ScanError."""
    content = read_json_object(path)
    with blaming(path):
        labels = {
            level: mesh.checked_labels(json_numbers(content[key], f"'{key}'"), level)
            for level, key in _KEYS.items()
            if content.get(key) is not None
        }
        jaw = json_jaw(content.get("jaw")) if labels else None
    if len(labels) == len(_KEYS) and _is_reordering(labels["vertex"], faces_to_vertices(mesh, labels["face"])):
        # It was written for the same faces in another format: an STL, say, whose vertices have an order of their own.
        return LabelFile(path, {"face": labels["face"]}, jaw)
    return LabelFile(path, labels, jaw, content.get("instances"))


def _is_reordering(first: fdi.Labels, second: fdi.Labels) -> bool:
    return not np.array_equal(first, second) and np.array_equal(np.sort(first), np.sort(second))
