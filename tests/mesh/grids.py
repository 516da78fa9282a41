"""Height fields as meshes, for tests that need to know where the grooves are."""

import numpy as np

from toothops.mesh import Mesh


def height_field(height, spacing, size=12):
    """z = height(x, y) on a square around the origin, with normals upwards."""
    count = round(size / spacing) + 1
    x, y = (axis.ravel() for axis in np.meshgrid(*[np.linspace(-size / 2, size / 2, count)] * 2))
    corner = np.arange(count**2).reshape(count, count)[:-1, :-1].reshape(-1, 1)
    faces = (corner + np.array([0, 1, count + 1, 0, count + 1, count])).reshape(-1, 3)
    return Mesh(np.stack([x, y, height(x, y)], 1), faces)


def unwelded(mesh):
    """The same faces, each with vertices of its own."""
    return Mesh(mesh.vertices[mesh.faces.ravel()], np.arange(mesh.faces.size).reshape(-1, 3))
