"""One shaded, orthographic view of a labelled mesh."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageFilter

from toothops import fdi
from toothops.mesh.palette import label_colours
from toothops.mesh.raster import Raster, rasterise
from toothops.mesh.scan import Mesh

MARGIN = 28
BACKGROUND = (24, 27, 34)
_LIGHT_AND_HALFWAY = np.array([[-0.35, 0.45, 0.82], [-0.18, 0.24, 0.954]])


@dataclass(frozen=True, eq=False)
class Scene:
    """What all views share. `vertices` are `to_scene @ (mesh.vertices - origin).T`; they and `normals` are (3, V)."""

    vertices: NDArray[np.float32]
    normals: NDArray[np.float32]
    faces: NDArray[np.int64]
    labels: fdi.Labels
    origin: NDArray[np.float64]
    to_scene: NDArray[np.float64]

    @classmethod
    def of(cls, mesh: Mesh, face_labels: ArrayLike, rotation: ArrayLike | None) -> "Scene":
        """`mesh.vertices @ rotation.T` must have +z occlusal and -y anterior."""
        labels = mesh.checked_labels(face_labels, "face")
        turn = np.eye(3) if rotation is None else np.asarray(rotation, dtype=np.float64)
        if turn.shape != (3, 3) or not np.isfinite(turn).all():
            raise ValueError(f"rotation must be a finite 3 x 3 matrix, got shape {turn.shape}")
        used, origin = np.zeros(len(mesh.vertices), dtype=bool), mesh.vertices[mesh.faces[0, 0]]
        used[mesh.faces] = True
        # Unused vertices must not widen the frame, and float32 must not see the scan's offset or units.
        turned = _times(turn, np.where(used, np.ascontiguousarray(mesh.vertices.T) - origin[:, None], 0))
        reach = np.abs(turned).max() or 1
        vertices = (turned / reach).astype(np.float32)
        first, second, third = (vertices.take(corner, axis=1) for corner in mesh.faces.T)
        face_normals = np.cross(second - first, third - first, axis=0)
        corners = mesh.faces.T.ravel()
        normals = np.stack([np.bincount(corners, np.tile(axis, 3), len(used)) for axis in face_normals])
        return cls(vertices, _unit(normals).astype(np.float32), mesh.faces, labels, origin, turn / reach)

    def upright(self) -> NDArray[np.float64]:
        """The occlusal camera as a dentist faces a jaw: the patient's right on the left, upper teeth pointing down."""
        counts = np.bincount(self.labels[self.labels > fdi.GINGIVA], minlength=fdi.PRIMARY[-1] + 1)
        is_upper = counts[fdi.arch_order("upper")].sum() > counts[fdi.arch_order("lower")].sum()
        return np.diag([-1.0, -1.0, 1.0] if is_upper else [1.0, 1.0, 1.0])


@dataclass(frozen=True, eq=False)
class Shot:
    """A square image, its covered pixels, and the (2, 4) map from the mesh's (x, y, z, 1) to column and row."""

    image: Image.Image
    raster: Raster
    projection: NDArray[np.float64]


def shoot(scene: Scene, camera: NDArray, size: int) -> Shot:
    """Fill `size` pixels a side with the scene. The rows of `camera` point right, up, and at the viewer."""
    axes = camera * [[1], [-1], [-1]]
    points = _times(axes, scene.vertices)
    low, high = points.min(axis=1, keepdims=True), points.max(axis=1, keepdims=True)
    zoom = np.float32((size - 2 * MARGIN) / ((high - low)[:2].max() or 1))
    shift = size / 2 - zoom * (low + high) / 2
    points = points * zoom + shift
    raster = rasterise(points.T, scene.faces, size, size)

    attributes = np.concatenate([_times(camera, scene.normals), points[2:]])
    corners = scene.faces.take(raster.faces, axis=0).T
    blended = sum(attributes.take(corner, axis=1) * w for corner, w in zip(corners, raster.weights, strict=True))
    normals, depth = _unit(np.asarray(blended)[:3]), np.asarray(blended)[3]
    normals *= np.where(normals[2] < 0, -1, 1)  # Light the side that is seen, whatever the winding.
    lit, mirrored = _times(_LIGHT_AND_HALFWAY, normals)
    diffuse = (0.26 + 0.56 * np.maximum(lit, 0) + 0.26 * normals[2]) * _openness(raster, depth, size)
    gloss = 55 * np.maximum(mirrored, 0.5) ** 40
    pixels = np.array(Image.new("RGB", (size, size), BACKGROUND)).reshape(-1, 3)
    colours = label_colours(scene.labels[raster.faces])
    pixels[raster.pixels] = np.minimum(colours * diffuse[:, None] + gloss[:, None], 255)

    image = Image.fromarray(pixels.reshape(size, size, 3)).filter(ImageFilter.SMOOTH)
    linear = zoom * axes @ scene.to_scene
    return Shot(image, raster, np.column_stack([linear, shift[:, 0] - linear @ scene.origin])[:2])


def _openness(raster: Raster, depth: NDArray, size: int) -> NDArray:
    """Darken pixels that lie deeper than their surroundings, which brings out fissures and gaps."""
    image = np.zeros((2, size * size), dtype=np.float32)
    image[0, raster.pixels], image[1, raster.pixels] = depth, 1
    total, coverage = (
        np.asarray(
            Image.fromarray(layer.reshape(size, size)).reduce(12).resize((size, size), Image.Resampling.BILINEAR)
        ).ravel()[raster.pixels]
        for layer in image
    )
    return 1 - 0.3 * np.tanh(np.maximum(depth - total / coverage, 0) / 14)


def _times(matrix: NDArray, vectors: NDArray) -> NDArray:
    """`matrix @ vectors` without BLAS, whose idle threads would spin on the core that draws the other view."""
    return np.einsum("ij,jn->in", matrix.astype(vectors.dtype), vectors)


def _unit(vectors: NDArray) -> NDArray:
    return vectors / np.maximum(np.sqrt((vectors * vectors).sum(axis=0)), 1e-30)
