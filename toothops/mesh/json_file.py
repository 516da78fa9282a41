"""JSON files as people and their tools save them: any letter case, and numbers written as strings."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toothops import fdi
from toothops.mesh.read import read_limited
from toothops.mesh.scan import blaming

MAX_JSON_BYTES = 2**28


def read_json_object(path: Path) -> dict[str, Any]:
    """Parse a file that holds one JSON object. Keys, at every depth, come back in lower case. Raises ScanError."""
    with blaming(path):
        data = read_limited(path, MAX_JSON_BYTES)
        try:
            content = json.loads(data.decode(json.detect_encoding(data), "replace"), object_pairs_hook=_lower_keys)
        except (json.JSONDecodeError, RecursionError) as error:
            raise ValueError(f"not valid JSON: {error}") from error
        if not isinstance(content, dict):
            raise ValueError("expected a JSON object, in braces")
    return content


def _lower_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content: dict[str, Any] = {}
    for key, value in pairs:
        if (first := content.setdefault(key.strip().lower(), value)) is not value and first != value:
            raise ValueError(f"the key {key[:40]!r} stands twice, with different values")
    return content


def json_number(value: object, name: str) -> float:
    """A finite number, or a string that holds one. Raises ValueError, which calls it `name`."""
    try:
        if type(value) in (int, float, str) and "_" not in str(value) and math.isfinite(number := float(str(value))):
            return number
    except ValueError:
        pass
    raise ValueError(f"{name} must be a number, not {json.dumps(value)[:40]}")


def json_numbers(values: object, name: str) -> NDArray[np.float64]:
    """A flat list of what `json_number` takes."""
    if not isinstance(values, list):
        raise ValueError(f"{name} must be a flat list of numbers")
    if set(map(type, values)) <= {int} and (whole := np.array(values)).dtype.kind == "i":
        return whole.astype(np.float64)
    return np.array([json_number(value, f"each item of {name}") for value in values])


def json_jaw(value: object) -> fdi.Jaw | None:
    """The jaw that a `jaw` value names, in any of the ways that file names do; None if it is absent or blank."""
    if value is None or not str(value).strip():
        return None
    if jaw := fdi.jaw_from_name(str(value)):
        return jaw
    raise ValueError(f"'jaw' is {str(value)[:40]!r}, not 'upper' or 'lower'")
