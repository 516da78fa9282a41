"""DArch's quick annotation: a click on a tooth in each of three views gives the tooth's centroid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from scipy.spatial.transform import Rotation

from python_models.pipeline.pose import estimate_pose
from python_models.pipeline.units import MILLIMETRES, check_units, plausible_units
from toothops import fdi
from toothops.mesh import Mesh
from toothops.mesh.shade import Scene, shoot

_SIZE = 900
# Degrees away from the occlusal axis, and round it from the front. True side views would hide half of the teeth;
# of six layouts tried on training scans, this one best told a click on the next tooth from an unsteady one.
_CAMERAS = {"front": (25, 0), "back left": (25, -120), "back right": (25, 120)}
_TOLERANCE_MM = 1.5


@dataclass(frozen=True, eq=False)
class View:
    """A picture of a scan. `projection` (2, 4) takes the scan's (x, y, z, 1) to column and row, from the top left."""

    name: str
    image: Image.Image
    projection: NDArray[np.float64]
    mm_per_pixel: float

    def pixels(self, points: ArrayLike) -> NDArray[np.float64]:
        """Where points (..., 3) of the scan's frame appear, (..., 2)."""
        return np.asarray(points) @ self.projection[:, :3].T + self.projection[:, 3]


def annotation_views(mesh: Mesh, rotation: ArrayLike | None = None, units: str | None = None) -> tuple[View, ...]:
    """The crowns from three directions, with the front teeth at the bottom of each picture. No model is needed.

    `mesh.vertices @ rotation.T` has +z occlusal and -y anterior. By default the shape gives it, and the size the units.
    """
    check_units(units)
    millimetres = MILLIMETRES[units or plausible_units(mesh) or "mm"]
    if rotation is None:
        if (pose := estimate_pose(mesh, millimetres)) is None:
            raise ValueError("nothing here is shaped like crowns; name the scan's units, or give its rotation")
        rotation = pose.rotation
    scene, views = Scene.of(mesh, np.full(len(mesh.faces), fdi.UNKNOWN), rotation), []
    for name, (tilt, side) in _CAMERAS.items():
        camera = Rotation.from_euler("zxz", [-side, -tilt, side], degrees=True).as_matrix()
        shot = shoot(scene, camera, _SIZE)
        views.append(View(name, shot.image, shot.projection, millimetres / np.linalg.norm(shot.projection[0, :3])))
    return tuple(views)


def centroid_from_clicks(
    views: Sequence[View], clicks: Sequence[ArrayLike | None], tolerance_mm: float = _TOLERANCE_MM
) -> NDArray[np.float64]:
    """The point, in the scan's frame and units, nearest to the rays through one click (column, row) in each view.

    A view that hides the tooth takes None. Raises ValueError if a ray misses the point by more than `tolerance_mm`.
    """
    if len(clicks) != len(views):
        raise ValueError(f"expected a click or None for each of the {len(views)} views, got {len(clicks)}")
    rays = [(view, _checked(view, click)) for view, click in zip(views, clicks, strict=True) if click is not None]
    if len(rays) < 2:
        raise ValueError("a centroid needs clicks in at least two views")
    # A ray is where two planes meet. Scaled to millimetres, each row gives a point's distance from one of them.
    planes = np.concatenate([view.projection[:, :3] * view.mm_per_pixel for view, _ in rays])
    levels = np.concatenate([(click - view.projection[:, 3]) * view.mm_per_pixel for view, click in rays])
    centroid, _, rank, _ = np.linalg.lstsq(planes, levels, rcond=1e-6)
    if rank < 3:
        raise ValueError("the clicked views look in one direction, so they give no depth")
    misses = np.linalg.norm((planes @ centroid - levels).reshape(-1, 2), axis=1)
    if not misses.max() <= tolerance_mm:
        listed = ", ".join(f"{view.name} {miss:.1f} mm" for (view, _), miss in zip(rays, misses, strict=True))
        raise ValueError(
            f"the clicks disagree: their rays miss the nearest common point by more than {tolerance_mm:g} mm "
            f"({listed}); click the middle of the same tooth in each view"
        )
    return centroid


def _checked(view: View, click: ArrayLike) -> NDArray[np.float64]:
    pixel = np.asarray(click, dtype=np.float64)
    if pixel.shape != (2,) or not ((pixel >= 0) & (pixel < view.image.size)).all():
        width, height = view.image.size
        raise ValueError(f"a click must be a column and a row of the {width} x {height} {view.name} view, got {pixel}")
    return pixel
