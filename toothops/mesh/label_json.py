"""Label files: the 3DTeethSeg'22 challenge's JSON, with our optional `face_labels`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from toothops import fdi
from toothops.mesh.read import read_limited
from toothops.mesh.scan import Level, Mesh, blaming

MAX_JSON_BYTES = 2**28
_KEYS: dict[Level, str] = {"face": "face_labels", "vertex": "labels"}


@dataclass(frozen=True, eq=False)
class LabelFile:
    """The labels in a JSON file, by level (none if it is some other JSON), and the jaw that it states."""

    labels: dict[Level, fdi.Labels]
    jaw: fdi.Jaw | None


def read_json_object(path: Path) -> dict[str, Any]:
    """Parse a file that holds one JSON object."""
    with blaming(path):
        try:
            content = json.loads(read_limited(path, MAX_JSON_BYTES))
        except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
            raise ValueError(f"not valid JSON: {error}") from error
        if not isinstance(content, dict):
            raise ValueError("expected a JSON object, in braces")
    return content


def read_label_file(path: Path, mesh: Mesh) -> LabelFile:
    """Read the labels of `mesh`, checking their count and values. Raises ScanError."""
    content = read_json_object(path)
    with blaming(path):
        labels = {
            level: mesh.checked_labels(_flat_list(content[key], key), level)
            for level, key in _KEYS.items()
            if content.get(key) is not None
        }
        stated = content.get("jaw") if labels else None
        jaw = fdi.jaw_from_name(str(stated))
        if stated and jaw is None:
            raise ValueError(f"'jaw' is {str(stated)[:40]!r}, not 'upper' or 'lower'")
    return LabelFile(labels, jaw)


def _flat_list(values: object, key: str) -> np.ndarray:
    if not isinstance(values, list) or not set(map(type, values)) <= {int, float}:
        raise ValueError(f"'{key}' must be a flat list of numbers")
    return np.array(values)
