"""Carry labels between faces and vertices by majority."""

import numpy as np
from numpy.typing import ArrayLike

from toothops import fdi
from toothops.mesh.scan import Mesh


def faces_to_vertices(mesh: Mesh, face_labels: ArrayLike) -> fdi.Labels:
    """Give each vertex the commonest label of its faces. Ties go to the higher label; unused vertices are gingiva."""
    labels = mesh.checked_labels(face_labels, "face")
    result = np.full(len(mesh.vertices), fdi.GINGIVA, dtype=np.int64)
    result[mesh.faces] = labels[:, None]
    # Only a vertex whose faces differ needs a count.
    disputed = np.zeros(len(result), bool)
    disputed[mesh.faces[result[mesh.faces] != labels[:, None]]] = True
    voters = np.flatnonzero(disputed[mesh.faces])
    vertices, rows = np.unique(mesh.faces.take(voters), return_inverse=True)
    ballots, best_votes = labels[voters // 3], np.ones(len(vertices), dtype=np.int64)
    for label in np.unique(ballots):
        votes = np.bincount(rows[ballots == label], minlength=len(vertices))
        result[vertices[votes >= best_votes]] = label
        np.maximum(best_votes, votes, out=best_votes)
    return result


def vertices_to_faces(mesh: Mesh, vertex_labels: ArrayLike) -> fdi.Labels:
    """Give each face the label that two of its corners share, or else the highest of the three."""
    first, second, third = mesh.checked_labels(vertex_labels, "vertex")[mesh.faces.T]
    highest = np.maximum(first, np.maximum(second, third))
    return np.where((first == second) | (first == third), first, np.where(second == third, second, highest))
