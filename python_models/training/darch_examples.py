"""DArch's training examples: an annotated scan, augmented and sampled. Nothing but the annotation is used."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation

import toothops
from python_models.darch import DArchConfig
from python_models.pipeline.clouds import Region, mirrored
from python_models.pipeline.pose import Pose, estimate_pose
from python_models.pipeline.units import MILLIMETRES, plausible_units
from python_models.points import NORMAL, POSITION
from python_models.training.augment import LabelledJaw, alter, jitter
from toothops.mesh import Mesh, ScanError
from toothops.mesh.annotation import Annotation, read_annotation

_PARTIAL_CHANCE = 0.15
_CROWN_MM = 6.0
_SURVIVING_SHARE = 0.35
_BEHIND_MM = 15.0
_CENTROID_HEIGHTS_MM = (-9.0, -0.5)


@dataclass(frozen=True)
class AnnotatedScan:
    """A scan's path and pose, and how to thin its masks; `seed` makes that the same every time."""

    path: Path
    pose: Pose
    mask_share: float
    seed: int
    mask_count: int = 0

    def load(self) -> Annotation:
        """In the canonical pose."""
        annotation = read_annotation(self.path).thinned(self.mask_share, np.random.default_rng(self.seed))
        return Annotation(self.pose.apply(annotation.mesh), self.pose.move(annotation.centroids), annotation.face_teeth)


def place(path: Path, units: str, mask_share: float, seed: int) -> AnnotatedScan:
    """Pose a scan by its shape, as at inference, and refuse it if its centroids are not in its crowns."""
    annotation = read_annotation(path)
    if plausible_units(annotation.mesh, units) is None:
        raise ScanError(f"{path}: not the size of a jaw in {units}; name its units with --units")
    if len(annotation.centroids) == 0:
        raise ScanError(f"{path}: no tooth is labelled")
    for flipped in (False, True):
        if pose := estimate_pose(annotation.mesh, MILLIMETRES[units], flipped=flipped):
            centroids = pose.move(annotation.centroids)
            near = _nearest(centroids, pose.apply(annotation.mesh).face_centres())[1] < _CROWN_MM
            if near.all() and _CENTROID_HEIGHTS_MM[0] < np.median(centroids[:, 2]) < _CENTROID_HEIGHTS_MM[1]:
                own_seed = int(np.random.default_rng([seed, *annotation.mesh.faces[-1]]).integers(2**32))
                masks = annotation.thinned(mask_share, np.random.default_rng(own_seed)).masked.sum()
                return AnnotatedScan(path, pose, mask_share, own_seed, int(masks))
    raise ScanError(f"{path}: its centroids do not lie in crowns; they must be in the scan's own frame and units")


@dataclass(frozen=True)
class Example:
    """A cloud's `features` (N, 15) and the tooth at each point, `teeth` (N,): its id, 0 for none, -1 for unknown.

    `centroids` (T, 3) are in order along the arch, towards +x at the front. `ids` (T,) is 0 for a tooth without a mask.
    """

    features: torch.Tensor
    teeth: torch.Tensor
    centroids: torch.Tensor
    ids: torch.Tensor

    def varied(self, rng: np.random.Generator) -> "Example":
        """A quick further change, so that one costly sample serves several epochs."""
        turn = torch.from_numpy(Rotation.from_rotvec(rng.normal(0, [2.5, 2.5, 4]), degrees=True).as_matrix()).float()
        scale, shift = float(np.exp(rng.normal(0, 0.03))), torch.from_numpy(rng.normal(0, [1, 1, 0.4])).float()
        features = self.features.clone()
        features[:, POSITION] = features[:, POSITION] @ (scale * turn.T) + shift
        features[:, NORMAL] = features[:, NORMAL] @ turn.T
        centroids = self.centroids @ (scale * turn.T) + shift
        if rng.random() < 0.5:
            return replace(self, features=features, centroids=centroids)
        return Example(mirrored(features), self.teeth, mirrored(centroids).flip(0), self.ids.flip(0))


def make_example(annotation: Annotation, config: DArchConfig, rng: np.random.Generator) -> Example:
    mesh, masked = annotation.mesh, annotation.masked
    ids = np.arange(1, len(masked) + 1)
    # Trimming and cutting must spare the teeth without masks too, so each gets the faces around its centroid.
    nearest, distance = _nearest(mesh.face_centres(), annotation.centroids)
    around = (annotation.face_teeth == 0) & (distance < _CROWN_MM) & ~masked[nearest]
    labels = np.where(around, ids[nearest], annotation.face_teeth)
    # As unused vertices, the centroids move with the surface.
    whole = LabelledJaw(Mesh(np.vstack([annotation.centroids, mesh.vertices]), mesh.faces + len(ids)), labels)
    jaw = alter(whole, rng, partial=rng.random() < _PARTIAL_CHANCE, extractable=ids[masked])
    if not _surviving(jaw, whole, ids).any():
        jaw = whole
    jaw = LabelledJaw(jitter(jaw.mesh, rng), jaw.labels)

    order = along_arch(annotation.centroids)
    order = order[_surviving(jaw, whole, ids)[order]]
    cloud = Region(jaw.mesh, config).sample(rng)
    teeth, centroids = torch.from_numpy(jaw.labels)[cloud.faces], torch.from_numpy(jaw.mesh.vertices[order]).float()
    return Example(cloud.features, teeth, centroids, torch.from_numpy((ids * masked)[order]))


def along_arch(centroids: np.ndarray) -> np.ndarray:
    """The order of a posed arch's centroids, by their angle as seen from behind."""
    return np.argsort(np.arctan2(centroids[:, 0], _BEHIND_MM - centroids[:, 1]))


def _surviving(jaw: LabelledJaw, whole: LabelledJaw, ids: np.ndarray) -> np.ndarray:
    after, before = (np.bincount(each.labels.clip(0), minlength=len(ids) + 1)[ids] for each in (jaw, whole))
    return after >= _SURVIVING_SHARE * before


def _nearest(queries: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    near = toothops.knn(torch.from_numpy(queries)[None].float(), torch.from_numpy(points)[None].float(), 1)
    return near.index.flatten().numpy(), near.sq_dist.sqrt().flatten().numpy()
