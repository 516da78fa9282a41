"""Exact minimum cuts, and relabelling a graph with them. Costs are integers, so no result depends on any order."""

import numpy as np
from numpy.typing import NDArray

from toothops.extension import native

Integers = NDArray[np.int64]


def min_cut(pairs: Integers, capacities: Integers, terminals: Integers) -> tuple[int, NDArray[np.bool_]]:
    """The value of a minimum cut, and a mask of its source side: the smallest, where cuts tie.

    `pairs` (E, 2) are undirected edges with `capacities` (E,). A node's entry in `terminals` (N,) is the capacity from
    the source to it or, if negative, from it to the sink. Raises ValueError if the magnitudes sum to 2^61 or more.
    """
    return native.min_cut(pairs, capacities, terminals)


def expand(pairs: Integers, weights: Integers, labels: Integers, label: int, nodes: Integers, gains: Integers) -> None:
    """Give `label` to the subset of `nodes` that lowers the cost most: one alpha-expansion, in place.

    A pair whose labels differ costs its weight. Each of `nodes`, which are distinct and have other labels, saves its
    entry in `gains` by changing.
    """
    numbers = np.full(len(labels), -1)
    numbers[nodes] = np.arange(len(nodes))
    is_free = numbers >= 0
    rows = np.flatnonzero(is_free[pairs[:, 0]] | is_free[pairs[:, 1]])
    pairs, weights = pairs.take(rows, 0), weights[rows]
    ends, end_labels = numbers[pairs], labels[pairs]
    inner, differ = (ends[:, 0] >= 0) & (ends[:, 1] >= 0), end_labels[:, 0] != end_labels[:, 1]

    # All is doubled, because a border between two free nodes is split: half stays an edge, and each end saves half.
    terminals = 2 * gains
    for own, other in ((0, 1), (1, 0)):
        saved = np.where(inner, differ, 2 * (differ.astype(np.int64) - (end_labels[:, other] != label))) * weights
        free = ends[:, own] >= 0
        np.add.at(terminals, ends[:, own][free], saved[free])
    changed = min_cut(ends.compress(inner, 0), (weights * (2 - differ))[inner], terminals)[1]
    labels[nodes[changed]] = label
