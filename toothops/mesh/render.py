"""A shaded picture of a labelled jaw: the occlusal view and a front view, with FDI numbers on the teeth."""

import io
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from toothops import fdi
from toothops.mesh.palette import label_colours
from toothops.mesh.raster import Raster, rasterise
from toothops.mesh.scan import AnyPath, Mesh
from toothops.mesh.write import atomic_write

_PANEL = 720
_MARGIN = 28
_HEADER = 64
_FRONT_TILT = np.radians(68)
_BACKGROUND = (24, 27, 34)
_TEXT, _FAINT_TEXT = (240, 242, 246), (150, 158, 172)
_LIGHT = np.array([-0.35, 0.45, 0.82], dtype=np.float32)
_HALFWAY = np.array([-0.18, 0.24, 0.954], dtype=np.float32)


@dataclass(frozen=True, eq=False)
class _Surface:
    """What both views share. Arrays of vectors are (3, N)."""

    vertices: NDArray
    normals: NDArray
    faces: NDArray
    labels: fdi.Labels


def render_png(
    path: AnyPath, mesh: Mesh, face_labels: ArrayLike, rotation: ArrayLike | None = None, title: str = ""
) -> None:
    """Write the picture. `mesh.vertices @ rotation.T` must have +z occlusal and -y anterior; `title` is plain text."""
    labels = mesh.checked_labels(face_labels, "face")
    turn = np.eye(3) if rotation is None else np.asarray(rotation, dtype=np.float64)
    if turn.shape != (3, 3) or not np.isfinite(turn).all():
        raise ValueError(f"rotation must be a finite 3 x 3 matrix, got shape {turn.shape}")
    surface = _surface(mesh, labels, turn)

    # Both jaws are shown as a dentist faces them: the patient's right on the left, upper teeth pointing down.
    is_upper = np.isin(labels, fdi.arch_order("upper")).sum() > np.isin(labels, fdi.arch_order("lower")).sum()
    roll = np.diag([-1.0, -1.0, 1.0] if is_upper else [1.0, 1.0, 1.0])
    cos, sin = np.cos(_FRONT_TILT), np.sin(_FRONT_TILT)
    cameras = {"Occlusal": roll, "Front": roll @ np.array([[1, 0, 0], [0, cos, sin], [0, -sin, cos]])}

    picture = Image.new("RGB", (len(cameras) * _PANEL, _HEADER + _PANEL), _BACKGROUND)
    for index, (caption, camera) in enumerate(cameras.items()):
        picture.paste(_view(surface, camera.astype(np.float32), caption), (index * _PANEL, _HEADER))
    ImageDraw.Draw(picture).text((_MARGIN, 20), _printable(title), _TEXT, _font("DejaVuSans", 22))
    encoded = io.BytesIO()
    picture.save(encoded, "PNG", compress_level=1)
    atomic_write(path, encoded.getvalue())


def _surface(mesh: Mesh, labels: fdi.Labels, rotation: NDArray) -> _Surface:
    used = np.zeros(len(mesh.vertices), dtype=bool)
    used[mesh.faces] = True
    # Unused vertices must not widen the frame, and float32 must not see the scan's offset or units.
    vertices = rotation @ np.where(used, (mesh.vertices - mesh.vertices[mesh.faces[0, 0]]).T, 0)
    vertices = (vertices / (np.abs(vertices).max() or 1)).astype(np.float32)
    first, second, third = (vertices.take(corner, axis=1) for corner in mesh.faces.T)
    face_normals = np.cross(second - first, third - first, axis=0)
    corners = mesh.faces.T.ravel()
    normals = np.stack([np.bincount(corners, np.tile(axis, 3), len(used)) for axis in face_normals])
    return _Surface(vertices, _unit(normals).astype(np.float32), mesh.faces, labels)


def _view(surface: _Surface, camera: NDArray, caption: str) -> Image.Image:
    points = (camera @ surface.vertices) * np.array([[1], [-1], [-1]], dtype=np.float32)
    low, high = points.min(axis=1, keepdims=True), points.max(axis=1, keepdims=True)
    points = (points - (low + high) / 2) * ((_PANEL - 2 * _MARGIN) / ((high - low)[:2].max() or 1)) + _PANEL / 2
    raster = rasterise(points.T, surface.faces, _PANEL, _PANEL)
    labels = surface.labels[raster.faces]

    attributes = np.concatenate([camera @ surface.normals, points[2:]])
    corners = surface.faces.take(raster.faces, axis=0).T
    blended = sum(attributes.take(corner, axis=1) * w for corner, w in zip(corners, raster.weights, strict=True))
    normals, depth = _unit(np.asarray(blended)[:3]), np.asarray(blended)[3]
    normals *= np.where(normals[2] < 0, -1, 1)  # Light the side that is seen, whatever the winding.
    diffuse = (0.26 + 0.56 * np.maximum(_LIGHT @ normals, 0) + 0.26 * normals[2]) * _openness(raster, depth)
    gloss = 55 * np.maximum(_HALFWAY @ normals, 0.5) ** 40
    pixels = np.array(Image.new("RGB", (_PANEL, _PANEL), _BACKGROUND)).reshape(-1, 3)
    pixels[raster.pixels] = np.minimum(label_colours(labels) * diffuse[:, None] + gloss[:, None], 255)

    view = Image.fromarray(pixels.reshape(_PANEL, _PANEL, 3)).filter(ImageFilter.SMOOTH)
    ImageDraw.Draw(view).text((_MARGIN, 0), caption, _FAINT_TEXT, _font("DejaVuSans", 15))
    _number_teeth(view, raster, labels)
    return view


def _openness(raster: Raster, depth: NDArray) -> NDArray:
    """Darken pixels that lie deeper than their surroundings, which brings out fissures and gaps."""
    image = np.zeros((2, _PANEL * _PANEL), dtype=np.float32)
    image[0, raster.pixels], image[1, raster.pixels] = depth, 1
    total, coverage = (
        np.asarray(
            Image.fromarray(layer.reshape(_PANEL, _PANEL))
            .reduce(12)
            .resize((_PANEL, _PANEL), Image.Resampling.BILINEAR)
        ).ravel()[raster.pixels]
        for layer in image
    )
    return 1 - 0.3 * np.tanh(np.maximum(depth - total / coverage, 0) / 14)


def _number_teeth(view: Image.Image, raster: Raster, labels: fdi.Labels) -> None:
    """Write each number on its tooth, largest first, leaving out slivers and numbers that would overlap."""
    draw, font = ImageDraw.Draw(view), _font("DejaVuSans-Bold", 17)
    areas = np.bincount(labels[labels > fdi.GINGIVA])
    placed: list[NDArray] = []
    for number in np.argsort(-areas)[: np.count_nonzero(areas >= 150)]:
        spots = np.stack(np.divmod(raster.pixels[labels == number], _PANEL)[::-1], axis=1)
        spot = spots[np.abs(spots - np.median(spots, axis=0)).sum(axis=1).argmin()]
        if all((np.abs(spot - other) > (26, 17)).any() for other in placed):
            placed.append(spot)
            draw.text(spot.tolist(), str(number), _TEXT, font, "mm", stroke_width=2, stroke_fill=_BACKGROUND)


def _unit(vectors: NDArray) -> NDArray:
    return vectors / np.maximum(np.sqrt((vectors * vectors).sum(axis=0)), 1e-30)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text[:200])


def _font(name: str, size: int) -> ImageFont.FreeTypeFont:
    """One of matplotlib's bundled fonts, which cover far more scripts than Pillow's, without importing matplotlib."""
    package = find_spec("matplotlib")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("drawing pictures needs matplotlib")
    return ImageFont.truetype(Path(package.origin).parent / "mpl-data" / "fonts" / "ttf" / f"{name}.ttf", size)
