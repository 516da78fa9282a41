"""Light clean-up of per-face predictions: one piece for each tooth, and no specks.

Faces are linked by distance, not by shared vertices, so a mesh with doubled vertices is cleaned like any other.
"""

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import toothops
from python_models.pipeline.locate import SMALLEST_TOOTH_MM2
from toothops.mesh.sample import Surface

_CELL_MM = 0.35
_LINKS = 8


def remove_islands(surface: Surface, probabilities: torch.Tensor) -> np.ndarray:
    """The class of each face. An island takes its next most probable class, or failing that its surroundings'."""
    classes = probabilities.argmax(1).numpy()
    if not classes.any():
        return classes
    nodes, node_of = _cells(surface.centers.numpy(), classes)
    centers = surface.centers[nodes]
    links = toothops.knn_graph(centers[None], min(_LINKS, len(nodes))).index[0].numpy()
    areas = np.bincount(node_of, surface.areas.numpy())

    node_classes = classes[nodes]
    stray = _stray(node_classes, links, areas)
    node_classes[stray] = probabilities[nodes[stray]].topk(2).indices[:, 1].numpy()
    stray = _stray(node_classes, links, areas)
    if stray.all():
        return np.zeros_like(classes)
    nearest = toothops.knn(centers[stray][None], centers[~stray][None], 1).index.flatten().numpy()
    node_classes[stray] = node_classes[~stray][nearest]
    return node_classes[node_of]


def _cells(centers: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merge faces of one class in one small cube, so links reach equally far on any mesh: first faces, and owners."""
    x, y, z = np.clip(centers / _CELL_MM + 2048, 0, 4095).astype(np.int64).T
    _, first, owner = np.unique(classes << 36 | x << 24 | y << 12 | z, return_index=True, return_inverse=True)
    return first, owner


def _stray(classes: np.ndarray, links: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """Which nodes lie in a speck, or in a piece of a tooth other than its largest."""
    rows, slots = np.nonzero(classes[links] == classes[:, None])
    graph = sparse.csr_array((np.ones(len(rows), bool), (rows, links[rows, slots])), shape=(len(classes),) * 2)
    piece = connected_components(graph, directed=False)[1]
    piece_area = np.bincount(piece, areas)[piece]
    largest = np.zeros(classes.max() + 1)
    np.maximum.at(largest, classes, piece_area)
    return (piece_area < SMALLEST_TOOTH_MM2) | ((classes > 0) & (piece_area < largest[classes]))
