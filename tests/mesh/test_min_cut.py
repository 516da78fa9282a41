import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from tests.jaws import jaw
from toothops.mesh.adjacency import Adjacency
from toothops.mesh.min_cut import expand, min_cut

SEEDS = st.integers(0, 2**32)


def scipy_cut(pairs, capacities, terminals):
    """The flow, and the nodes that the source still reaches."""
    count = len(terminals)
    nodes, source, sink = np.arange(count), np.full(count, count), np.full(count, count + 1)
    tails, heads = np.concatenate([*pairs.T, source, nodes]), np.concatenate([*pairs.T[::-1], nodes, sink])
    values = np.concatenate([capacities, capacities, terminals.clip(0), (-terminals).clip(0)]).astype(np.int32)
    graph = sparse.csr_matrix(
        (values * (tails != heads), (tails.astype(np.int32), heads.astype(np.int32))), (count + 2,) * 2
    )
    result = maximum_flow(graph, count, count + 1)
    return result.flow_value, np.isin(nodes, breadth_first_order((graph - result.flow) > 0, count)[0])


def random_costs(rng, pairs, count):
    """From nearly all ties to none, and from a few terminals to one on every node."""
    top = rng.choice([2, 10, 10_000])
    return rng.integers(0, top, len(pairs)), rng.integers(-top, top, count) * (rng.random(count) < rng.random())


@settings(max_examples=300)
@given(SEEDS, st.integers(1, 80), st.integers(0, 300))
def test_random_graphs_match_scipy(seed, count, edges):
    rng = np.random.default_rng(seed)
    pairs = rng.integers(0, count, (edges, 2))  # with loops and repeats
    costs = random_costs(rng, pairs, count)
    np.testing.assert_equal(min_cut(pairs, *costs), scipy_cut(pairs, *costs))


@pytest.mark.parametrize("seed", range(4))
def test_long_paths_on_a_mesh_match_scipy(seed):
    mesh, rng = jaw().mesh, np.random.default_rng(seed)
    pairs, along = Adjacency.of(mesh).pairs, mesh.face_centres()[:, seed % 3]
    costs = rng.integers(0, 100, len(pairs)), (along * seed + rng.normal(0, 20, len(along))).astype(np.int64)
    np.testing.assert_equal(min_cut(pairs, *costs), scipy_cut(pairs, *costs))


def test_capacities_beyond_32_bits():
    rng = np.random.default_rng(0)
    pairs, capacities, terminals = rng.integers(0, 50, (90, 2)), rng.integers(0, 9, 90), rng.integers(-9, 9, 50)
    value, side = scipy_cut(pairs, capacities, terminals)
    factor = 2**50 + 1
    assert value > 0
    np.testing.assert_equal(min_cut(pairs, capacities * factor, terminals * factor), (int(value) * factor, side))


def test_an_empty_graph():
    nothing = np.zeros(0, np.int64)
    np.testing.assert_equal(min_cut(nothing.reshape(0, 2), nothing, nothing), (0, []))


@pytest.mark.parametrize(
    ("pairs", "capacities", "terminals", "message"),
    [
        ([[0, 2]], [1], [1, -1], "does not exist"),
        ([[0, -1]], [1], [1, -1], "does not exist"),
        ([[0, 1]], [-1], [1, -1], "negative"),
        ([[0, 1]], [1, 1], [1, -1], "one capacity for each"),
        ([0, 1], [1], [1, -1], "shape"),
        ([[0, 1]], [2**62], [1, -1], "sum to"),
        ([[0, 1]], [1], [1, -(2**63)], "sum to"),
    ],
)
def test_bad_graphs_are_refused(pairs, capacities, terminals, message):
    with pytest.raises(ValueError, match=message):
        min_cut(np.array(pairs), np.array(capacities), np.array(terminals))


@given(SEEDS)
def test_an_expansion_is_the_best_of_all_subsets(seed):
    rng = np.random.default_rng(seed)
    pairs, weights, labels = rng.integers(0, 10, (20, 2)), rng.integers(0, 8, 20), rng.integers(0, 3, 10)
    nodes = rng.permutation(np.flatnonzero(labels != 1))[:6]
    gains = rng.integers(-15, 10, len(nodes))

    def cost(chosen):
        changed = labels.copy()
        changed[nodes[chosen]] = 1
        return weights @ (changed[pairs[:, 0]] != changed[pairs[:, 1]]) - gains @ chosen

    result = labels.copy()
    expand(pairs, weights, result, 1, nodes, gains)
    subsets = itertools.product([False, True], repeat=len(nodes))
    assert cost(result[nodes] == 1) == min(cost(np.array(subset, bool)) for subset in subsets)
    assert (np.delete(result, nodes) == np.delete(labels, nodes)).all()
