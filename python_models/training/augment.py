"""Random changes to a labelled jaw in the canonical pose: what other patients, scanners and labs would make of it."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve
from scipy.spatial.transform import Rotation

import toothops
from toothops import fdi
from toothops.mesh import Mesh


@dataclass(frozen=True)
class LabelledJaw:
    """A posed mesh and the FDI number of each face."""

    mesh: Mesh
    labels: np.ndarray

    @property
    def teeth(self) -> np.ndarray:
        return np.unique(self.labels[self.labels > 0])

    def keep(self, faces: np.ndarray) -> "LabelledJaw":
        return LabelledJaw(Mesh(self.mesh.vertices, self.mesh.faces[faces]), self.labels[faces])


def augment(jaw: LabelledJaw, rng: np.random.Generator, *, partial: bool = False) -> LabelledJaw:
    """One random variant. `partial` also cuts away part of the arch."""
    jaw = alter(jaw, rng, partial=partial, extractable=jaw.teeth)
    jaw = mirror(jaw) if rng.random() < 0.5 else jaw
    return LabelledJaw(jitter(jaw.mesh, rng), jaw.labels)


def alter(jaw: LabelledJaw, rng: np.random.Generator, *, partial: bool, extractable: np.ndarray) -> LabelledJaw:
    """The changes that add or remove surface. They need only a positive label for each tooth, not its number."""
    if rng.random() < 0.2 and len(jaw.teeth) > 4 and len(extractable):
        jaw = extract_tooth(jaw, rng.choice(extractable))
    for chance, change in ((0.5, trim_gingiva), (0.4, add_base), (float(partial), cut_arch)):
        if rng.random() < chance and len(jaw.teeth) > 4:
            jaw = change(jaw, rng)
    return jaw


def mirror(jaw: LabelledJaw) -> LabelledJaw:
    """Swap left and right: positions, tooth numbers and winding."""
    mesh = Mesh(jaw.mesh.vertices * [-1, 1, 1], jaw.mesh.faces[:, ::-1])
    return LabelledJaw(mesh, fdi.mirror(jaw.labels))


def jitter(mesh: Mesh, rng: np.random.Generator) -> Mesh:
    """A smooth warp, a change of size and proportions, and an error of pose."""
    vertices = mesh.vertices
    for wavelength_mm, amplitude_mm in ((70, 0.9), (22, 0.25)):
        waves = rng.normal(0, 2 * np.pi / wavelength_mm / np.sqrt(3), (3, 4))
        phases = (vertices @ waves + rng.uniform(0, 2 * np.pi, 4)).astype(np.float32)
        vertices = vertices + np.sin(phases) @ rng.normal(0, amplitude_mm, (4, 3))
    size = np.exp(rng.normal(0, 0.04) + rng.normal(0, [0.04, 0.04, 0.07]))
    turn = Rotation.from_rotvec(rng.normal(0, [4, 4, 7]), degrees=True).as_matrix()
    return Mesh((vertices * size) @ turn.T + rng.normal(0, [1.5, 2, 0.8]), mesh.faces)


def extract_tooth(jaw: LabelledJaw, label: int) -> LabelledJaw:
    """Replace one crown by a membrane of gingiva stretched over its outline."""
    faces, count = jaw.mesh.faces, len(jaw.mesh.vertices)
    tooth = jaw.labels == label
    free = np.zeros(count, bool)
    free[faces[tooth]] = True
    free[faces[~tooth]] = False
    if not free.any():
        return jaw
    links = _adjacency(_edges(faces[tooth]), count)[free]
    # The small extra weight on staying put keeps the system solvable for a crown that is a loose piece.
    system = sparse.diags_array(links.sum(axis=1) + 1e-4) - links[:, free]
    vertices = jaw.mesh.vertices.copy()
    vertices[free] = spsolve(system.tocsc(), links[:, ~free] @ vertices[~free] + 1e-4 * vertices[free])
    return LabelledJaw(Mesh(vertices, faces), np.where(tooth, 0, jaw.labels))


def trim_gingiva(jaw: LabelledJaw, rng: np.random.Generator) -> LabelledJaw:
    """Keep only a band of gingiva around the teeth."""
    centers = torch.from_numpy(jaw.mesh.face_centres()).float()
    crowns = centers[torch.from_numpy(jaw.labels > 0)]
    distance = toothops.knn(centers[None], crowns[None, :: len(crowns) // 1500 + 1], 1).sq_dist.sqrt().flatten()
    return jaw.keep((distance.numpy() < rng.uniform(2, 9)) | (jaw.labels > 0))


def add_base(jaw: LabelledJaw, rng: np.random.Generator) -> LabelledJaw:
    """Drop walls from the scan's rim to a floor, and sometimes stand it on a plate, as cast bases do."""
    vertices, count = jaw.mesh.vertices, len(jaw.mesh.vertices)
    edges = _edges(jaw.mesh.faces)
    _, first, uses = np.unique(edges.min(1) * count + edges.max(1), return_index=True, return_counts=True)
    rim = edges[first[uses == 1]]
    if len(rim) == 0:
        return jaw
    corners, rim = np.unique(rim, return_inverse=True)
    rim = rim.reshape(-1, 2)
    links = _adjacency(rim, len(corners))
    loop = connected_components(links)[1][rim[:, 0]]
    rim = rim[loop == np.bincount(loop).argmax()]

    vertices, outline = vertices.copy(), vertices[corners]
    for rounds in range(30):
        outline = (outline + links @ outline / links.sum(axis=1)[:, None]) / 2
        if rounds == 3:
            vertices[corners] = outline
    floor = -rng.uniform(13, 26)
    outline[:, :2] *= rng.uniform(1, 1.12)
    outline[:, 2] = np.minimum(outline[:, 2], floor)
    (top_a, top_b), (low_a, low_b) = corners[rim].T, (count + rim).T
    walls = np.concatenate([np.stack([top_b, top_a, low_a], 1), np.stack([top_b, low_a, low_b], 1)])
    based = _with_gingiva(jaw, np.vstack([vertices, outline]), walls)
    return _add_plate(based, rng) if rng.random() < 0.4 else based


def _add_plate(jaw: LabelledJaw, rng: np.random.Generator) -> LabelledJaw:
    """A flat surface under the crowns, hiding everything below it; it fills the arch, and may reach beyond."""
    centers = jaw.mesh.face_centres()
    crowns = centers[jaw.labels > 0]
    level = np.percentile(crowns[:, 2], 0.5) - rng.uniform(1, 6)
    angles = np.linspace(0, 2 * np.pi, rng.integers(7, 40), endpoint=False)
    rays = np.stack([np.cos(angles), np.sin(angles)], 1)
    reach = (crowns[::10, :2] @ rays.T).max(0) * rng.uniform(0.8, 1.2)
    share = np.linspace(0, 1, 8)[:, None, None]
    rings = np.dstack([share * rays * reach[:, None], np.full((8, len(angles)), level)])
    grid = len(jaw.mesh.vertices) + np.arange(8 * len(angles)).reshape(8, -1)
    after = np.roll(grid, -1, axis=1)
    halves = [np.dstack([grid[:-1], grid[1:], after[1:]]), np.dstack([grid[:-1], after[1:], after[:-1]])]
    above = jaw.keep((jaw.mesh.vertices[jaw.mesh.faces, 2].max(1) > level) | (jaw.labels > 0))
    return _with_gingiva(above, np.vstack([jaw.mesh.vertices, rings.reshape(-1, 3)]), np.vstack(halves).reshape(-1, 3))


def cut_arch(jaw: LabelledJaw, rng: np.random.Generator) -> LabelledJaw:
    """Keep what lies around one tooth, and centre it as the pose estimate would."""
    centers = jaw.mesh.face_centres()
    middle = centers[jaw.labels == rng.choice(jaw.teeth)].mean(0)
    part = jaw.keep(np.linalg.norm((centers - middle)[:, :2], axis=1) < rng.uniform(12, 40))
    if len(part.teeth) == 0:
        return jaw
    shift = part.mesh.face_centres()[part.labels > 0].mean(0) * [1, 1, 0]
    turn = Rotation.from_rotvec(rng.normal(0, [8, 8, 6]), degrees=True).as_matrix()
    return LabelledJaw(Mesh((part.mesh.vertices - shift) @ turn.T, part.mesh.faces), part.labels)


def _with_gingiva(jaw: LabelledJaw, vertices: np.ndarray, faces: np.ndarray) -> LabelledJaw:
    return LabelledJaw(Mesh(vertices, np.vstack([jaw.mesh.faces, faces])), np.pad(jaw.labels, (0, len(faces))))


def _edges(faces: np.ndarray) -> np.ndarray:
    return faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)


def _adjacency(edges: np.ndarray, count: int) -> sparse.csr_array:
    links = sparse.csr_array((np.ones(len(edges)), tuple(edges.T)), shape=(count, count))
    return links + links.T
