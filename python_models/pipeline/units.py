"""Units of length, and which of them would make a scan the size of a jaw."""

import numpy as np

from toothops.mesh import Mesh

MILLIMETRES = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}

# The median distance of the faces from their middle: two teeth measure about 7 mm, an arch 24, a large cast 35.
_SMALLEST_MM, _ARCH_MM, _LARGEST_MM = 4.0, 24.0, 55.0


def check_units(units: str | None) -> None:
    if units is not None and units not in MILLIMETRES:
        raise ValueError(f"units must be one of {', '.join(MILLIMETRES)}, got {units!r}")


def plausible_units(mesh: Mesh, units: str | None = None) -> str | None:
    """The unit, the given one or else any, that brings the scan nearest an arch's size; None if it stays far off."""
    check_units(units)
    centers = mesh.face_centres()
    with np.errstate(over="ignore"):
        radius = float(np.median(np.linalg.norm(centers - np.median(centers, axis=0), axis=1)))
    names = [units] if units else list(MILLIMETRES)
    fitting = [name for name in names if _SMALLEST_MM < radius * MILLIMETRES[name] < _LARGEST_MM]
    if "mm" in fitting:
        return "mm"
    return min(fitting, key=lambda name: abs(radius * MILLIMETRES[name] - _ARCH_MM), default=None)
