"""Paths of the CUDA search and sampling kernels that the shared cases are too small or too easy to reach."""

import pytest
import torch
from torch.testing import assert_close

import toothops
from tests.ops.clouds import CLOUDS, assert_identical, surface
from tests.variants import EMULATED
from toothops.tuning import override

SCAN, TREE, FILTER = 1, 2, 5
BUCKETS = 2

pytestmark = pytest.mark.skipif(not (EMULATED or torch.cuda.is_available()), reason="needs a GPU or the emulator")
DEVICE = torch.device("cpu" if EMULATED else "cuda")


def assert_filter_equals_scan(search):
    """Both end in the same float sums, so not even near-ties may swap."""
    with override(neighbors=SCAN):
        expected = search()
    with override(neighbors=FILTER, filter_thinning=0) as used:
        assert_close(search(), expected, rtol=0, atol=0)
    assert "filter_thinning" in used  # so the filter ran


@pytest.mark.parametrize("scale", [1, 2**-50, 2**55])
@pytest.mark.parametrize("radius", [1, 1e-2])
def test_the_filter_keeps_neighbours_that_half_precision_misorders(scale, radius):
    queries = torch.randn(4, 1, 24)
    shells = torch.nn.functional.normalize(torch.randn(4, 50, 24), dim=2) * radius * (1 + 1e-5 * torch.rand(4, 50, 1))
    points = ((queries + shells).view(1, -1, 24) * scale).to(DEVICE)
    queries = (queries.view(1, -1, 24) * scale).to(DEVICE)
    assert_filter_equals_scan(lambda: toothops.knn(queries, points, 10))


def test_the_filter_on_ragged_graphs_of_several_blocks():
    points, lengths = surface(140, 70).to(DEVICE), torch.tensor([137, 2], device=DEVICE)
    points[0, 130, 69] = torch.nan
    assert_filter_equals_scan(lambda: toothops.knn_graph(points, 3, lengths=lengths, include_self=False))


def test_features_need_no_alignment():
    points = torch.randn(1 + 100 * 8, device=DEVICE)[1:].view(1, 100, 8)
    assert_filter_equals_scan(lambda: toothops.knn(points[:, :3], points, 5))


@pytest.mark.parametrize("name", ["lattice", "outlier"])
def test_a_tree_of_three_levels(name):
    points = CLOUDS[name](33_000)[:1]
    with override(neighbors=TREE, curve_bits=24):  # short keys save the emulator most of the sort
        assert_identical("knn", DEVICE, points[:, 500::4000], points, 40)


@pytest.mark.parametrize(("name", "nested"), [("surface", 0), ("lattice", 1)])
def test_buckets_of_more_tiles_than_one_round_of_loads(name, nested):
    points = CLOUDS[name](9000)[:1]
    with override(fps=BUCKETS, fps_threads=32, fps_nested=nested, curve_bits=16):
        assert_identical("farthest_point_sample", DEVICE, points, 25)
