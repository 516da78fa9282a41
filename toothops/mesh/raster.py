"""A z-buffer in NumPy: scanlines of all triangles at once, so the cost follows faces plus covered pixels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_EMPTY = np.iinfo(np.int64).max
_DEPTH_STEPS = 2**30
_LOW_BITS = 2**32 - 1
_BATCH_PIXELS = 100_000  # Keeps the temporaries in the cache, also when many large triangles overlap.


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
    # The next pixel row in the high bits and the vertex in the low bits: minimum and maximum sort the corners.
    ranks = ((_next_centre(rows, height) << 32) | np.arange(len(rows))).take(corners)
    first, last = ranks.min(axis=0), ranks.max(axis=0)
    box = ((last >> 32) - (first >> 32)) * np.ptp(_next_centre(columns, width).take(corners), axis=0)
    drawn = np.flatnonzero(box)

    # Likewise depth and face: one minimum finds both.
    nearest = np.full(width * height, _EMPTY)
    cuts = np.flatnonzero(np.diff(np.cumsum(box[drawn]) // _BATCH_PIXELS)) + 1
    for batch in np.split(drawn, cuts):
        top, bottom = first[batch], last[batch]
        middle = ranks.take(batch, axis=1).sum(axis=0) - top - bottom
        owner, row = _expand(top >> 32, bottom >> 32)
        # A row crosses the edge from top to bottom, and the one above or below the middle corner.
        ends, count = np.concatenate([top, middle, bottom]) & _LOW_BITS, len(batch)
        short = owner + count * (row >= (middle >> 32)[owner])
        (x0, z0), (x1, z1) = (
            _crossing(columns, rows, depths, ends[upper], ends[lower], row.astype(np.float32))
            for upper, lower in ((owner, owner + 2 * count), (short, short + count))
        )
        span, column = _expand(_next_centre(np.minimum(x0, x1), width), _next_centre(np.maximum(x0, x1), width))
        depth = z0[span] + (z1 - z0)[span] * ((column.astype(np.float32) - x0[span]) / (x1 - x0)[span])
        keys = ((depth * _DEPTH_STEPS).astype(np.int64) << 32) | batch[owner][span]
        np.minimum.at(nearest, (row * width)[span] + column, keys)

    pixels = np.flatnonzero(nearest != _EMPTY)
    seen = nearest[pixels] & _LOW_BITS
    seen_corners, row = corners.take(seen, axis=1), pixels // width
    dx = columns.take(seen_corners) - (pixels - row * width).astype(np.float32)
    dy = rows.take(seen_corners) - row.astype(np.float32)
    weights = np.abs([dx[a] * dy[b] - dx[b] * dy[a] for a, b in ((1, 2), (2, 0), (0, 1))]) + np.float32(1e-12)
    return Raster(pixels, seen, weights / weights.sum(axis=0))


def _next_centre(coordinates: NDArray, size: int) -> NDArray[np.int64]:
    return np.clip(np.ceil(coordinates), 0, size).astype(np.int64)


def _expand(starts: NDArray, stops: NDArray) -> tuple[NDArray, NDArray]:
    """All values of the ranges [start, stop), each with the index of its range."""
    counts = np.maximum(stops - starts, 0)
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + (starts + counts - np.cumsum(counts))[owner]


def _crossing(
    columns: NDArray, rows: NDArray, depths: NDArray, upper: NDArray, lower: NDArray, row: NDArray
) -> tuple[NDArray, NDArray]:
    """The column and depth at which each row crosses its edge.

    Edges always run downwards, so two triangles agree on a shared one to the last bit and leave no cracks.
    """
    x, y, z = columns.take(upper), rows.take(upper), depths.take(upper)
    share = (row - y) / (rows.take(lower) - y)
    return x + share * (columns.take(lower) - x), z + share * (depths.take(lower) - z)
