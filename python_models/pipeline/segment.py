"""One scan in, numbered teeth out."""

import os

import numpy as np

from python_models.pipeline.doubts import assumptions, doubts
from python_models.pipeline.labelling import METHODS, Labelling, label_faces
from python_models.pipeline.locate import NotAJawError, locate
from python_models.pipeline.model import Model, load_model
from python_models.pipeline.pose import Pose
from python_models.pipeline.result import Segmentation, Tooth
from toothops import fdi
from toothops.mesh import Mesh, named_jaw, read_mesh
from toothops.mesh.sample import Surface
from toothops.mesh.scan import AnyPath


def segment(
    path_or_mesh: AnyPath | Mesh,
    model: Model | AnyPath | None = None,
    jaw: fdi.Jaw | None = None,
    *,
    method: str = "full",
    units: str | None = None,
) -> Segmentation:
    """Label every face and vertex of one jaw's scan, in any pose. No label in or beside the file is used.

    `path_or_mesh` is a file, or anything with `vertices` and `faces`. `model` is loaded, a folder, or None for the
    shipped one. Without `jaw`, the path decides, or else the shape. `method="semantic"` is that network's most probable
    class; "darch" is DArch's instances, numbered along the arch; "full" joins the two and refines the borders.
    """
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, got {method!r}")
    if jaw not in (None, *fdi.JAWS):
        raise ValueError(f"jaw must be 'upper', 'lower' or None, got {jaw!r}")
    mesh = as_mesh(path_or_mesh)
    if isinstance(path_or_mesh, str | os.PathLike):
        jaw = jaw or named_jaw(path_or_mesh)
    model = model if isinstance(model, Model) else load_model(model)
    if method == "darch":
        model.required_darch()
    try:
        placement = locate(mesh, model, units)
    except NotAJawError as reason:
        return Segmentation(mesh, jaw, np.zeros(len(mesh.faces), np.int64), (), (str(reason),), np.eye(3))

    posed, used_jaw = placement.pose.apply(mesh), jaw or placement.jaw
    surface = Surface.of(posed)
    labelling = label_faces(model, posed, surface, used_jaw, METHODS[method])
    labels, teeth = labelling.face_labels, _teeth(labelling, surface, placement.pose)
    areas = np.bincount(labels, surface.areas.numpy())
    warnings = (*assumptions(placement, jaw, units), *doubts(teeth, areas, used_jaw, placement.pose.scale))
    return Segmentation(mesh, used_jaw, labels, teeth, warnings, placement.pose.rotation)


def as_mesh(path_or_mesh: AnyPath | Mesh) -> Mesh:
    if isinstance(path_or_mesh, str | os.PathLike):
        return read_mesh(path_or_mesh)
    if isinstance(path_or_mesh, Mesh):
        return path_or_mesh
    if hasattr(path_or_mesh, "vertices") and hasattr(path_or_mesh, "faces"):
        # Copies, since trimesh edits these arrays in place and a result must not change with them.
        return Mesh(np.array(path_or_mesh.vertices), np.array(path_or_mesh.faces))
    raise TypeError(f"expected a path or a mesh with vertices and faces, got {type(path_or_mesh).__name__}")


def _teeth(labelling: Labelling, surface: Surface, pose: Pose) -> tuple[Tooth, ...]:
    labels, areas = labelling.face_labels, surface.areas.numpy() + 1e-12
    totals = np.bincount(labels, areas)
    sums = np.column_stack([np.bincount(labels, areas * axis) for axis in surface.centers.numpy().T])
    return tuple(
        Tooth(number, tuple(pose.undo(sums[number] / totals[number]).tolist()), round(confidence, 3))
        for number, confidence in sorted(labelling.confidences.items())
        if number < len(totals) and totals[number] > 0
    )
