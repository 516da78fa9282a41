"""Implicit surfaces: blending them, and turning one into triangles."""

import numpy as np
from numpy.typing import NDArray


def smooth_max(first: NDArray, second: NDArray, radius: float) -> NDArray:
    """The maximum, rounded where the two lie within `radius` of each other."""
    return np.maximum(first, second) + np.maximum(radius - np.abs(first - second), 0) ** 2 / (4 * radius)


def zero_surface(field: NDArray) -> tuple[NDArray, NDArray]:
    """Surface nets: vertices in grid units, and triangles that face the positive side. Open at the grid's border.

    Every grid edge with a sign change gives a quad that joins its four cells. A cell's vertex is the mean of
    the crossings on its edges.
    """
    inside = field < 0
    strides = np.array([field.shape[1] * field.shape[2], field.shape[2], 1])
    quads, crossings = [], []
    for axis in range(3):
        changes = np.diff(inside, axis=axis)[tuple(slice(1, size - 1) for size in field.shape)]
        start = np.argwhere(changes) + 1
        flat = start @ strides
        near, far = field.ravel()[flat], field.ravel()[flat + strides[axis]]
        crossings.append(start + np.outer(near / (near - far), np.eye(3)[axis]))
        u, v = strides[(axis + 1) % 3], strides[(axis + 2) % 3]
        cells = flat[:, None] - (u + v, v, 0, u)
        quads.append(np.where(near[:, None] < 0, cells, cells[:, ::-1]))

    corners = np.unique(np.concatenate(quads).ravel(), return_inverse=True)[1]
    sums = [np.bincount(corners, np.repeat(coordinate, 4)) for coordinate in np.concatenate(crossings).T]
    vertices = np.stack(sums, axis=1) / np.bincount(corners)[:, None]
    return vertices, corners.reshape(-1, 4)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
