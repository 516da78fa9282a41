"""A z-buffer in NumPy: scanlines of all triangles at once, so the cost follows faces plus covered pixels."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

_EMPTY = np.iinfo(np.int64).max
_DEPTH_STEPS = 2**30
_BATCH_PIXELS = 2_000_000  # Bounds the memory when many large triangles overlap.


@dataclass(frozen=True, eq=False)
class Raster:
    """The covered pixels: flat index, nearest face, and barycentric weights (3, P) of that face's corners."""

    pixels: NDArray[np.int64]
    faces: NDArray[np.int64]
    weights: NDArray[np.float32]


def rasterise(points: NDArray, faces: NDArray, width: int, height: int) -> Raster:
    """Draw triangles over `points` (V, 3): column, row and depth. Pixel centres are whole numbers; low depth wins."""
    columns, rows, depths = np.ascontiguousarray(points.T, dtype=np.float32)
    depths = (depths - depths.min()) / (np.ptp(depths) or 1)
    corners = np.ascontiguousarray(faces.T)
    x, y = columns[corners], rows[corners]
    top, bottom = (np.clip(np.ceil(edge), 0, height).astype(np.int32) for edge in (y.min(axis=0), y.max(axis=0)))
    box = (bottom - top) * (np.ceil(x.max(axis=0)) - np.ceil(x.min(axis=0))).astype(np.int64)
    drawn = np.flatnonzero((box > 0) & (_doubled_area(x, y) != 0))

    # Depth in the high bits and face in the low bits: one minimum finds both.
    nearest = np.full(width * height, _EMPTY)
    cuts = np.flatnonzero(np.diff(np.cumsum(box[drawn]) // _BATCH_PIXELS)) + 1
    for batch in np.split(drawn, cuts):
        owner, row = _expand(top[batch], bottom[batch])
        face = batch[owner]
        left, right, left_depth, right_depth = _spans(
            x.take(face, axis=1), y.take(face, axis=1), depths[corners.take(face, axis=1)], row.astype(np.float32)
        )
        span, column = _expand(*(np.clip(np.ceil(edge), 0, width).astype(np.int32) for edge in (left, right)))
        slope = (right_depth - left_depth) / np.maximum(right - left, 1e-6)
        depth = left_depth[span] + slope[span] * (column.astype(np.float32) - left[span])
        keys = ((depth * _DEPTH_STEPS).astype(np.int64) << 32) | face[span]
        np.minimum.at(nearest, (row * width)[span] + column, keys)

    pixels = np.flatnonzero(nearest != _EMPTY)
    seen = nearest[pixels] & 0xFFFFFFFF
    dx = x.take(seen, axis=1) - (pixels % width).astype(np.float32)
    dy = y.take(seen, axis=1) - (pixels // width).astype(np.float32)
    weights = np.abs([dx[a] * dy[b] - dx[b] * dy[a] for a, b in ((1, 2), (2, 0), (0, 1))]) + np.float32(1e-12)
    return Raster(pixels, seen, weights / weights.sum(axis=0))


def _doubled_area(x: NDArray, y: NDArray) -> NDArray:
    return (x[1] - x[0]) * (y[2] - y[0]) - (x[2] - x[0]) * (y[1] - y[0])


def _expand(starts: NDArray, stops: NDArray) -> tuple[NDArray, NDArray]:
    """All values of the ranges [start, stop), each with the index of its range."""
    counts = np.maximum(stops - starts, 0)
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + (starts + counts - np.cumsum(counts))[owner]


def _spans(x: NDArray, y: NDArray, depth: NDArray, row: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Where each row enters and leaves its triangle, and the depths there."""
    crossings = []
    for a, b in pairwise((0, 1, 2, 0)):
        crosses = (y[a] <= row) != (y[b] <= row)
        rise = np.where(crosses, y[b] - y[a], 1)
        # Symmetric in a and b, so two triangles agree on a shared edge to the last bit and leave no cracks.
        share_a, share_b = (y[b] - row) / rise, (row - y[a]) / rise
        crossings.append((crosses, share_a * x[a] + share_b * x[b], share_a * depth[a] + share_b * depth[b]))
    # Exactly two edges cross: the first or else the second, and the third or else the second.
    (x0, z0), (x1, z1) = (
        [np.where(edge[0], edge[value], crossings[1][value]) for value in (1, 2)] for edge in crossings[::2]
    )
    return np.minimum(x0, x1), np.maximum(x0, x1), np.where(x0 < x1, z0, z1), np.where(x0 < x1, z1, z0)
