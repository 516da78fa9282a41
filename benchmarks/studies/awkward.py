"""A labelled scan as it might also have come, and whether a pose found for it is right."""

import numpy as np
from scipy.spatial.transform import Rotation

from python_models.pipeline.pose import Pose, estimate_pose
from python_models.training.augment import LabelledJaw, add_base, extract_tooth
from toothops.mesh import LabelledScan, Mesh

_TOLERANCE_DEGREES = 25


def rotated(mesh: Mesh, rng: np.random.Generator) -> Mesh:
    """Turned at random, and shifted by some 500 mm."""
    return Mesh(Rotation.from_quat(rng.normal(size=4)).apply(mesh.vertices) + rng.normal(0, 300, 3), mesh.faces)


def subdivided(jaw: LabelledJaw) -> LabelledJaw:
    """Each face as four."""
    vertices, faces = jaw.mesh.vertices, jaw.mesh.faces
    edges, middle = np.unique(np.sort(faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0, return_inverse=True)
    six = np.hstack([faces, len(vertices) + middle.reshape(-1, 3)])
    quarters = six[:, [0, 3, 5, 3, 1, 4, 5, 4, 2, 3, 4, 5]].reshape(-1, 3)
    return LabelledJaw(Mesh(np.vstack([vertices, vertices[edges].mean(1)]), quarters), jaw.labels.repeat(4))


def damaged(scan: LabelledScan, rng: np.random.Generator) -> LabelledJaw:
    """Three teeth extracted, on a cast base, and with inward normals."""
    jaw = LabelledJaw(scan.mesh, scan.face_labels)
    rough = estimate_pose(scan.mesh)
    origin = rough.origin if rough else jaw.mesh.face_centres()[jaw.labels > 0].mean(0)
    jaw = LabelledJaw(Pose(true_rotation(jaw), origin).apply(jaw.mesh), jaw.labels)
    for tooth in rng.choice(jaw.teeth, 3, replace=False):
        jaw = extract_tooth(jaw, tooth)
    jaw = add_base(jaw, rng)
    return LabelledJaw(Mesh(jaw.mesh.vertices, jaw.mesh.faces[:, ::-1]), jaw.labels)


def true_rotation(jaw: LabelledJaw) -> np.ndarray:
    """The canonical axes, as rows, from the labels: those of a parabola through the teeth's centroids."""
    centers, teeth = jaw.mesh.face_centres(), jaw.teeth
    centroids = np.array([centers[jaw.labels == tooth].mean(0) for tooth in teeth])
    places = (teeth % 10 - 0.5) * np.where(teeth // 10 % 2, 1, -1)
    _, side, back = np.linalg.lstsq(np.vander(places, 3, increasing=True), centroids, rcond=None)[0]
    axes = np.stack([side, np.cross(np.cross(side, back), side), np.cross(side, back)])
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)


def pose_error(found: np.ndarray, jaw: LabelledJaw) -> float:
    """The angle in degrees between a rotation and the labels' own."""
    return float(np.degrees(Rotation.from_matrix(found @ true_rotation(jaw).T).magnitude()))


def pose_is_right(found: np.ndarray, jaw: LabelledJaw) -> bool:
    return pose_error(found, jaw) < _TOLERANCE_DEGREES
