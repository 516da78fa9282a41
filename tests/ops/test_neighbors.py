import pytest
import torch
from torch.testing import assert_close

import toothops
from tests.ops.clouds import CLOUDS, assert_identical, assert_same_gradients, each_cloud, run_both, surface
from tests.variants import each_variant, native_only, sized
from toothops.reference.points import squared_distance


@each_variant("spatial")
@each_cloud
def test_3d_searches_equal_the_reference(device, make):
    points = make(sized(500, 150))
    queries = points[:, :: sized(3, 25)].flip(1)
    radius = float(points[0, 1:20].diff(dim=0).norm(dim=1).median()) * 0.7
    assert_identical("knn", device, queries, points, 20)
    assert_identical("ball_query", device, queries, points, radius, 9)
    assert_identical("ball_query", device, queries, points, radius, 9, order="nearest")
    assert_identical("knn_graph", device, points[:, : sized(500, 20)], 5, include_self=False)


@each_variant("spatial")
@pytest.mark.parametrize("name", ["surface", "lattice"])
@pytest.mark.parametrize("k", [1, 101, 2048])
def test_any_k(device, name, k):
    points = CLOUDS[name](sized(5000, 2100 if k == 2048 else 1100))[:1]
    queries = points[:, : sized(40, 2)] + 0.01
    assert_identical("knn", device, queries, points, k)
    assert_identical("ball_query", device, queries, points, 1.0, k)


@each_variant("spatial")
@pytest.mark.parametrize("count", [0, 1, 31, 33])
def test_k_at_and_above_the_size_pads(device, count):
    points = torch.randn(1, count, 3)
    assert_identical("knn", device, torch.randn(1, 2, 3), points, max(count, 1))
    found = assert_identical("knn_graph", device, points, count + 5, include_self=False)
    assert ((found.index >= 0).sum(2) == count - 1).all()


@pytest.mark.parametrize("channels", [3, 15])
@pytest.mark.parametrize("lengths", [[5, 0], [0, 0], [70, 33]])
def test_rows_past_the_length_are_ignored(device, channels, lengths):
    points, lengths = CLOUDS["lattice"](70, channels), torch.tensor(lengths)
    points[1, lengths[1] :] = torch.nan
    assert_identical("knn_graph", device, points, 8, lengths=lengths)
    assert_identical(
        "ball_query", device, points + 1, points, 4, 8, query_lengths=lengths.flip(0), point_lengths=lengths
    )


def assert_exact_up_to_rounding(ours, expected, queries, points):
    """In feature space, distances within float32 rounding of each other may swap."""
    assert_close(ours.sq_dist, expected.sq_dist, rtol=1e-5, atol=0)
    measured = squared_distance(toothops.reference.gather(points, ours.index), queries.unsqueeze(2))
    assert_close(torch.where(ours.index >= 0, measured, torch.inf), ours.sq_dist, rtol=1e-5, atol=0)
    tied = (ours.sq_dist.diff(dim=2) == 0) & (ours.index[..., 1:] >= 0)
    assert (ours.index.diff(dim=2)[tied] > 0).all()
    assert not (ours.sq_dist.diff(dim=2) < 0).any()


@each_variant("features")
@each_cloud
def test_feature_searches_equal_the_reference(device, make):
    for channels in sized((15, 64), (20,)):
        points = make(sized(450, 320), channels)[: sized(2, 1)]
        queries = points[:, :: sized(3, 64)].flip(1)
        assert_exact_up_to_rounding(*run_both("knn", device, queries, points, 7), queries, points)
        points = points[:, : sized(450, 20)]
        ours, expected = run_both("knn_graph", device, points, sized(20, 4), include_self=False)
        assert_exact_up_to_rounding(ours, expected, points, points)
        assert (ours.index != torch.arange(points.shape[1]).view(1, -1, 1)).all()


@each_variant("features")
@pytest.mark.parametrize("name", ["lattice", "equal"])
@pytest.mark.parametrize(("channels", "k"), [(4, 150), (131, 6)])
def test_feature_ties_go_to_the_lowest_index(device, name, channels, k):
    points = CLOUDS[name](sized(600, 200), channels)[:1]  # small integers, so that nothing rounds
    queries = points[:, : sized(100, 3)]
    assert_identical("knn", device, queries, points, k)
    assert_identical("knn_graph", device, points[:, : sized(600, 12)], k, include_self=False)
    for order in ("index", "nearest"):
        assert_identical("ball_query", device, queries, points, (channels / 2) ** 0.5, k, order=order)


@each_variant("spatial")
def test_float64_resolves_what_float32_cannot(device):
    points = 1 + 1e-12 * surface(sized(300, 100)).double()
    found = assert_identical("knn", device, points[:, : sized(300, 5)], points, 4)
    assert (found.sq_dist[..., 1] > 0).all()


@each_variant("features")
def test_float64_features(device):
    points = 1 + 1e-10 * surface(sized(300, 100), 40).double()
    queries = points[:, : sized(300, 5)]
    assert_exact_up_to_rounding(*run_both("knn", device, queries, points, 4), queries, points)


def test_a_ball_is_open(device):
    line = torch.arange(4.0).view(1, 4, 1)
    assert toothops.ball_query(line[:, :1].to(device), line.to(device), 2, 3).index.tolist() == [[[0, 1, -1]]]


@pytest.mark.parametrize("channels", [2, 3, 9])
def test_distances_have_gradients(device, channels):
    queries, points = torch.randn(2, 9, channels), torch.randn(2, 12, channels)
    queries[0, 3], points[1, 2:] = torch.nan, torch.nan
    leaves = [queries.requires_grad_(), points.requires_grad_()]
    for ours, expected in [run_both("knn", device, queries, points, 4), run_both("knn_graph", device, points, 4)]:
        found = expected.index >= 0
        assert_same_gradients(ours.sq_dist[found], expected.sq_dist[found], leaves)


def test_edge_index_follows_pytorch_geometric(device):
    points = torch.tensor([[[0.0], [1], [5]], [[0], [2], [9]]])
    graph = toothops.reference.knn_graph(points, 1, lengths=torch.tensor([3, 2]), include_self=False)
    assert assert_identical("to_edge_index", device, graph).tolist() == [[1, 0, 1, 4, 3], [0, 1, 2, 3, 4]]
    between = toothops.reference.knn(points[:, 2:], points, 1)
    assert assert_identical("to_edge_index", device, between, point_count=3).tolist() == [[2, 5], [0, 1]]
    with pytest.raises(ValueError, match="point_count"):
        run_both("to_edge_index", device, between)


@native_only
@pytest.mark.parametrize("name", ["surface", "equal", "lattice", "outlier"])
@pytest.mark.parametrize(("channels", "count"), [(3, 70_000), (48, 6000)])
def test_large_clouds_shared_among_threads(device, name, channels, count):
    points = CLOUDS[name](count, channels)[:1]
    rows = torch.randint(count, (30,))
    expected = toothops.reference.knn(points[:, rows], points, 10)
    for queries, cloud in [(points, points), (points.clone(), points)]:
        found = toothops.knn(queries.to(device), cloud.to(device), 10)
        ours = toothops.Neighbors(*(part[:, rows].cpu() for part in found))
        assert_exact_up_to_rounding(ours, expected, points[:, rows], points)
    fewer = points[:, :500]
    inside = toothops.ball_query(points.to(device), fewer.to(device), 1.5, 4).index[:, rows].cpu()
    assert_close(inside, toothops.reference.ball_query(points[:, rows], fewer, 1.5, 4).index)


@native_only
def test_seventy_thousand_tiny_clouds(device):
    assert_identical("knn_graph", device, torch.randn(70_000, 5, 3), 3)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["surface", "equal"])
def test_four_million_points(device, name):
    points = CLOUDS[name](4_000_000)[:1]
    rows = torch.randint(4_000_000, (5,))
    found = toothops.knn_graph(points.to(device), 4).index[:, rows].cpu()
    assert_close(found, toothops.reference.knn(points[:, rows], points, 4).index)
