"""Assemble a jaw: sample gingiva and crowns on a grid, mesh their union, and trim it like a scan."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import map_coordinates
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from toothops import fdi
from toothops.mesh import LabelledScan, Mesh, faces_to_vertices
from toothops.synthetic.arch import Tooth, draw_arch, place_teeth
from toothops.synthetic.config import JawConfig
from toothops.synthetic.crown import crown_field
from toothops.synthetic.gingiva import LOWEST, shape_gingiva
from toothops.synthetic.surface import zero_surface

_DEFAULT = JawConfig()
_FAR = 5.0  # The field's value away from every crown, in millimetres.


def generate_jaw(seed: int, jaw: fdi.Jaw, config: JawConfig = _DEFAULT) -> LabelledScan:
    """A labelled jaw in millimetres, centred, with +z occlusal, -y anterior and outward normals."""
    if jaw not in fdi.JAWS:
        raise ValueError(f"jaw must be 'upper' or 'lower', got {jaw!r}")
    # Separate streams, so that an abnormality changes its own part of the jaw and nothing else.
    shape_rng, teeth_rng, gingiva_rng = np.random.default_rng([seed, fdi.JAWS.index(jaw)]).spawn(3)
    arch = draw_arch(shape_rng, jaw)
    teeth = place_teeth(teeth_rng, jaw, arch, config)
    tips = np.array([tooth.tip for tooth in teeth])
    low, high = np.append(tips.min(axis=0)[:2] - (15, 11), LOWEST), tips.max(axis=0) + np.array([15, 19, 2])
    x, y, z = (np.arange(start, stop, config.spacing) for start, stop in zip(low, high, strict=True))

    gingiva = shape_gingiva(gingiva_rng, jaw, arch, teeth, x, y)
    steepness = np.hypot(1, np.hypot(*np.gradient(gingiva.height, config.spacing)))
    gum = ((z - gingiva.height[..., None]) / steepness[..., None]).astype(np.float32)
    crowns, owner = _sample_crowns(teeth, x, y, z)
    gum -= 0.45 * np.exp(-((np.maximum(crowns - 0.5, 0) / 0.9) ** 2)) * np.clip(2 * crowns, 0, 1)  # The rolled margin.
    points, faces = zero_surface(np.minimum(gum, crowns))

    centres = Mesh(points, faces).face_centres().T
    cell = tuple(np.rint(centres).astype(np.int64))
    is_tooth = map_coordinates(crowns - gum, centres, order=1) < 0
    labels = np.where(is_tooth, owner[cell], fdi.GINGIVA).astype(np.int64)
    kept = np.flatnonzero(is_tooth | (z[cell[2]] > gingiva.cut[cell[:2]]))
    kept = kept[_in_largest_piece(faces[kept], len(points))]
    used, corners = np.unique(faces[kept].ravel(), return_inverse=True)

    vertices = _bent(shape_rng, jaw, low + points[used] * config.spacing)
    mesh = Mesh((vertices - vertices.mean(axis=0)).astype(np.float32).astype(np.float64), corners.reshape(-1, 3))
    return LabelledScan(mesh, labels[kept], faces_to_vertices(mesh, labels[kept]), jaw)


def _sample_crowns(teeth: list[Tooth], x: NDArray, y: NDArray, z: NDArray) -> tuple[NDArray, NDArray]:
    """The union of the crowns' fields, and the number of the nearest crown."""
    field = np.full((len(x), len(y), len(z)), _FAR, dtype=np.float32)
    owner = np.zeros(field.shape, dtype=np.int8)
    for tooth in teeth:
        if tooth.missing:
            continue
        across = 0.6 * max(tooth.anatomy.width, tooth.anatomy.depth) + 2
        reaches = (across, across, 1.25 * tooth.anatomy.height + 2)
        box = tuple(
            slice(*np.searchsorted(axis, (centre - reach, centre + reach)))
            for axis, centre, reach in zip((x, y, z), tooth.tip, reaches, strict=True)
        )
        crown = crown_field(tooth, x[box[0]], y[box[1]], z[box[2]])
        owner[box][crown < field[box]] = tooth.number
        field[box] = np.minimum(field[box], crown)
    return field, owner


def _in_largest_piece(faces: NDArray, vertex_count: int) -> NDArray[np.bool_]:
    edges = (faces.ravel(), np.roll(faces, 1, axis=1).ravel())
    graph = coo_array((np.ones(faces.size, dtype=bool), edges), shape=(vertex_count, vertex_count))
    piece = connected_components(graph, directed=False)[1][faces[:, 0]]
    return piece == np.bincount(piece).argmax()


def _bent(rng: np.random.Generator, jaw: fdi.Jaw, vertices: NDArray) -> NDArray:
    """Lean the incisors forwards and the back teeth in (lower) or out (upper), and add the curve of Spee."""
    x, y, z = vertices.T
    sign = 1 if jaw == "upper" else -1
    lean = rng.uniform(0.15, 0.35) * np.exp(-((np.maximum(y, 0) / 16) ** 2))
    side_lean = (0.06 if jaw == "upper" else -0.24) * np.tanh(x / 15) * np.clip(y / 35, 0, 1)
    spee = sign * rng.uniform(1.0, 2.5) * ((y - 28) / 28) ** 2
    return np.stack([x + side_lean * (z + 4), y - lean * (z + 4), z - spee], axis=1)
