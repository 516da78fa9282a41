"""Label files: the 3DTeethSeg'22 challenge's JSON, with our optional `face_labels`."""

from dataclasses import dataclass
from pathlib import Path

from toothops import fdi
from toothops.mesh.json_file import json_jaw, json_numbers, read_json_object
from toothops.mesh.scan import Level, Mesh, blaming

_KEYS: dict[Level, str] = {"face": "face_labels", "vertex": "labels"}


@dataclass(frozen=True, eq=False)
class LabelFile:
    """The labels in a JSON file, by level (none if it is some other JSON), and the jaw that it states."""

    labels: dict[Level, fdi.Labels]
    jaw: fdi.Jaw | None


def read_label_file(path: Path, mesh: Mesh) -> LabelFile:
    """Read the labels of `mesh`, checking their count and values. Raises ScanError."""
    content = read_json_object(path)
    with blaming(path):
        labels = {
            level: mesh.checked_labels(json_numbers(content[key], f"'{key}'"), level)
            for level, key in _KEYS.items()
            if content.get(key) is not None
        }
        return LabelFile(labels, json_jaw(content.get("jaw")) if labels else None)
