"""A labelled jaw as one web page that can be turned and zoomed, and that needs no network."""

import base64
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from toothops.mesh.palette import label_colours
from toothops.mesh.render import FRONT_TILT
from toothops.mesh.shade import Scene

PAGE_START = b'<!doctype html>\n<meta name="generator" content="toothops viewer">'
_TEMPLATE = Path(__file__).with_name("viewer.html")
_STEPS = np.iinfo(np.int16).max  # Across a jaw, one step is under two micrometres.


def encode_html(scene: Scene, title: str, confidences: Mapping[int, float], warnings: Sequence[str]) -> bytes:
    """The page. Its legend lists the `confidences` by FDI number; `title` and `warnings` are plain text."""
    centred = scene.vertices.T - (scene.vertices.min(axis=1) + scene.vertices.max(axis=1)) / 2
    positions = centred / (np.linalg.norm(centred, axis=1).max() or 1)
    numbers = np.union1d(scene.labels, np.array(list(confidences), dtype=np.int64))
    content = {
        "title": title,
        "warnings": list(warnings),
        "teeth": sorted(confidences.items()),
        "colours": dict(zip(numbers.tolist(), label_colours(numbers).tolist(), strict=True)),
        "upright": scene.upright().ravel().tolist(),
        "frontTilt": FRONT_TILT,
        "positions": _base64((positions * _STEPS).round().astype("<i2")),
        "faces": _base64(scene.faces.astype("<u4")),
        "labels": _base64(scene.labels.astype("i1")),
    }
    # Without a "<", nothing in the text can end the element that holds it.
    return _TEMPLATE.read_bytes().replace(b"{{content}}", json.dumps(content).replace("<", "\\u003c").encode())


def _base64(values: NDArray) -> str:
    return base64.b64encode(values.tobytes()).decode()
