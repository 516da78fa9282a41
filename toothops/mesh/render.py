"""A shaded picture of a labelled jaw: the occlusal view and a front view, with FDI numbers on the teeth."""

import io
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from toothops import fdi
from toothops.mesh.raster import Raster
from toothops.mesh.scan import AnyPath, Mesh
from toothops.mesh.shade import BACKGROUND, MARGIN, Scene, shoot
from toothops.mesh.write import atomic_write

FRONT_TILT = np.radians(68)
_PANEL = 720
_HEADER = 64
_TEXT, _FAINT_TEXT = (240, 242, 246), (150, 158, 172)


def render_png(
    path: AnyPath, mesh: Mesh, face_labels: ArrayLike, rotation: ArrayLike | None = None, title: str = ""
) -> None:
    """Write the picture. `mesh.vertices @ rotation.T` must have +z occlusal and -y anterior; `title` is plain text."""
    atomic_write(path, encode_png(Scene.of(mesh, face_labels, rotation), title))


def encode_png(scene: Scene, title: str) -> bytes:
    """The content of `render_png`'s file."""
    cos, sin, upright = np.cos(FRONT_TILT), np.sin(FRONT_TILT), scene.upright()
    cameras = {"Occlusal": upright, "Front": upright @ np.array([[1, 0, 0], [0, cos, sin], [0, -sin, cos]])}
    with ThreadPoolExecutor(len(cameras)) as threads:  # NumPy releases the interpreter's lock.
        shots = list(threads.map(lambda camera: shoot(scene, camera, _PANEL), cameras.values()))

    picture = Image.new("RGB", (len(cameras) * _PANEL, _HEADER + _PANEL), BACKGROUND)
    for index, (caption, shot) in enumerate(zip(cameras, shots, strict=True)):
        ImageDraw.Draw(shot.image).text((MARGIN, 0), caption, _FAINT_TEXT, _font("DejaVuSans", 15))
        _number_teeth(shot.image, shot.raster, scene.labels[shot.raster.faces])
        picture.paste(shot.image, (index * _PANEL, _HEADER))
    ImageDraw.Draw(picture).text((MARGIN, 20), _printable(title), _TEXT, _font("DejaVuSans", 22))
    encoded = io.BytesIO()
    picture.save(encoded, "PNG", compress_level=1)
    return encoded.getvalue()


def _number_teeth(view: Image.Image, raster: Raster, labels: fdi.Labels) -> None:
    """Write each number on its tooth, largest first, leaving out slivers and numbers that would overlap."""
    draw, font = ImageDraw.Draw(view), _font("DejaVuSans-Bold", 17)
    areas = np.bincount(labels[labels > fdi.GINGIVA])
    placed: list[np.ndarray] = []
    for number in np.argsort(-areas)[: np.count_nonzero(areas >= 150)]:
        spots = np.stack(np.divmod(raster.pixels[labels == number], _PANEL)[::-1], axis=1)
        spot = spots[np.abs(spots - np.median(spots, axis=0)).sum(axis=1).argmin()]
        if all((np.abs(spot - other) > (26, 17)).any() for other in placed):
            placed.append(spot)
            draw.text(spot.tolist(), str(number), _TEXT, font, "mm", stroke_width=2, stroke_fill=BACKGROUND)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text[:200])


def _font(name: str, size: int) -> ImageFont.FreeTypeFont:
    """One of matplotlib's bundled fonts, which cover far more scripts than Pillow's, without importing matplotlib."""
    package = find_spec("matplotlib")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("drawing pictures needs matplotlib")
    return ImageFont.truetype(Path(package.origin).parent / "mpl-data" / "fonts" / "ttf" / f"{name}.ttf", size)
