import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from tests.mesh.grids import height_field, unwelded
from toothops.mesh import Mesh
from toothops.mesh.adjacency import Adjacency
from toothops.mesh.sample import Surface


@given(st.integers(0, 2**32), st.integers(1, 16))
def test_faces_pair_by_the_positions_of_their_corners(seed, count):
    rng = np.random.default_rng(seed)
    # So few positions give doubled vertices, -0, collapsed faces and edges with many faces.
    vertices = rng.integers(0, 2, (12, 3)) * rng.choice([-1.0, 1.0], (12, 3)) * [1, 2, 0]
    mesh = Mesh(vertices, rng.integers(0, 12, (count, 3)))
    corners = [set(map(tuple, face)) for face in vertices[mesh.faces]]
    expected = [
        (i, j, np.float32(np.linalg.norm(np.subtract(*edge))))
        for i, j in itertools.combinations(range(count), 2)
        for edge in itertools.combinations(corners[i] & corners[j], 2)
    ]
    found = Adjacency.of(mesh)
    assert sorted(zip(*np.sort(found.pairs).T, found.lengths, strict=True)) == sorted(expected)


def test_unwelded_faces_pair_as_welded_ones():
    mesh = height_field(np.hypot, 0.2)
    welded, loose = (sorted(np.sort(Adjacency.of(each).pairs).tolist()) for each in (mesh, unwelded(mesh)))
    assert welded == loose
    assert len(welded) == (3 * len(mesh.faces) - 4 * 60) // 2


def test_a_pile_of_faces_on_one_edge_is_not_paired():
    assert len(Adjacency.of(Mesh(np.eye(3), np.tile([0, 1, 2], (100_000, 1)))).pairs) == 0


def test_bands_match_dijkstra():
    rng = np.random.default_rng(0)
    mesh = height_field(lambda x, y: rng.normal(0, 0.2, len(x)), 0.5)
    adjacency, centers = Adjacency.of(mesh), mesh.face_centres()
    labels = np.linalg.norm(centers[:, None] - rng.uniform(-6, 6, (4, 3)), axis=2).argmin(1)
    first, second = adjacency.pairs.T.astype(np.int32)
    steps = np.linalg.norm(centers[first] - centers[second], axis=1)
    *bands, unused = adjacency.bands(Surface.of(mesh), labels, 5, 2.0)
    assert len(unused) == 0
    for label, band in enumerate(bands):
        inside = labels == label
        graph = sparse.csr_matrix((steps / (1 + (inside[first] | inside[second])), (first, second)), (len(labels),) * 2)
        distance = dijkstra(graph, directed=False, indices=np.flatnonzero(inside), min_only=True)
        assert sorted(band) == np.flatnonzero(~inside & (distance < 2)).tolist()


@pytest.mark.parametrize("sign", [1, -1])
def test_a_crease_has_its_angle(sign):
    mesh = height_field(lambda x, y: sign * np.abs(x), 1)
    adjacency, surface = Adjacency.of(mesh), Surface.of(mesh)
    on_crease = mesh.face_centres()[adjacency.pairs, 0].prod(1) < 0
    angles = adjacency.angles(surface.centers.numpy(), surface.normals.numpy())
    np.testing.assert_allclose(angles, on_crease * sign * np.pi / 2, atol=1e-5)


@pytest.mark.parametrize(("spacing", "noise"), [(0.3, 0), (0.1, 0), (0.03, 0.003)])
def test_a_bowl_has_its_curvature_at_any_density(spacing, noise):
    rng = np.random.default_rng(0)
    mesh = height_field(lambda x, y: rng.normal(0, noise, len(x)) - np.sqrt(9 - x * x - y * y), spacing, 3)
    centers = mesh.face_centres().astype(np.float32)
    adjacency = Adjacency.of(mesh)
    curvatures = adjacency.curvatures(centers, mesh.area_vectors().astype(np.float32), 0.15)
    inner = curvatures[np.abs(centers[adjacency.pairs[:, 0], :2]).max(1) < 1]
    assert inner.mean() == pytest.approx(1 / 3, rel=0.25)
    assert (inner > -0.01).mean() > 0.99
