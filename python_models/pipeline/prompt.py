"""One tooth from one point, for annotation tools."""

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from python_models.pipeline.borders import refine_borders
from python_models.pipeline.clouds import Region
from python_models.pipeline.instances import Survey
from python_models.pipeline.locate import locate
from python_models.pipeline.model import Model, load_model
from python_models.pipeline.segment import as_mesh
from toothops.mesh import Mesh
from toothops.mesh.scan import AnyPath

_REACH_MM = 5.0  # A molar's centroid can be 4 mm under its surface.


class ToothPicker:
    """Poses and samples a scan once, so that each `mask` is quick. Raises ValueError if the scan shows no teeth."""

    def __init__(
        self, path_or_mesh: AnyPath | Mesh, model: Model | AnyPath | None = None, *, units: str | None = None
    ) -> None:
        mesh, model = as_mesh(path_or_mesh), model if isinstance(model, Model) else load_model(model)
        darch = model.required_darch()
        self._pose = locate(mesh, model, units).pose
        self._posed = self._pose.apply(mesh)
        self._region = Region(self._posed, darch.config)
        self._survey = Survey.of(darch, self._region)

    def mask(self, point: ArrayLike) -> NDArray[np.bool_]:
        """Which faces belong to the tooth that `point`, in the scan's frame, lies on or in. None do for gingiva."""
        point = np.asarray(point, dtype=np.float64)
        if point.shape != (3,) or not np.isfinite(point).all():
            raise ValueError(f"point must be three finite numbers, got {point.tolist()}")
        posed, surface = torch.from_numpy(self._pose.move(point)).float(), self._region.surface
        distance, nearest = (surface.centers - posed).norm(dim=1).min(0)
        if distance > _REACH_MM:
            raise ValueError(f"the point is {distance:.0f} mm from the scan; give it in the scan's own frame and units")
        tooth = self._survey.tooth_at(posed)
        probabilities = self._region.to_faces(self._survey.cloud, torch.stack([1 - tooth, tooth], 1))
        faces = refine_borders(self._posed, surface, probabilities) == 1
        return faces & faces[nearest]
