"""Settings and sizes that break other point-cloud libraries. tests/ops has the awkward values."""

import pytest
import torch
from torch.testing import assert_close

import toothops
from tests.ops.calls import CALLS, make_inputs, outputs_and_gradients
from tests.ops.clouds import CLOUDS, assert_identical, assert_same_gradients, run_both
from tests.ops.test_neighbors import assert_exact_up_to_rounding


@pytest.mark.parametrize("precision", ["high", "medium"])
@pytest.mark.parametrize("name", ["surface", "far"])
def test_searches_stay_exact_under_tf32_and_bfloat16_products(device, name, precision):
    points, features = CLOUDS[name](300), CLOUDS[name](300, 32)
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision(precision)
    try:
        assert_identical("knn_graph", device, points, 8)
        assert_identical("farthest_point_sample", device, points, 20)
        assert_exact_up_to_rounding(*run_both("knn_graph", device, features, 8), features, features)
    finally:
        torch.set_float32_matmul_precision(before)


@pytest.mark.parametrize("lengths", [[5, 0], [0, 0]])
def test_an_empty_cloud_gives_a_finite_loss_and_gets_no_gradient(device, lengths):
    points, lengths = torch.randn(2, 9, 3, device=device, requires_grad=True), torch.tensor(lengths, device=device)
    graph = toothops.knn_graph(points, 7, lengths=lengths)
    features = toothops.nn.EdgeConv(3, (8, 8)).to(device)(points, graph.index)
    centers = toothops.gather(points, toothops.farthest_point_sample(points, 3, lengths=lengths))
    pooled = toothops.nn.SetAbstraction(8, (4,), 2, 4).to(device)(centers, points, features, point_lengths=lengths)
    logits = toothops.interpolate(pooled, toothops.knn(points, centers, 3, query_lengths=lengths))
    prototypes, prior = torch.eye(4, device=device), torch.full((2, 4), 0.25, device=device)
    loss = toothops.mats_loss(logits, logits, prototypes, prior, lengths=lengths).total
    loss.backward()
    assert loss.isfinite()
    assert points.grad.isfinite().all()
    assert points.grad.any(2).sum(1).tolist() == lengths.tolist()


def test_a_result_too_large_for_any_memory(device):
    with pytest.raises(RuntimeError, match=r"allocate a tensor of shape \(2, 100000, 1000000000\).* out of memory\."):
        toothops.knn_graph(torch.zeros(2, 100_000, 3, device=device), 10**9)


def test_seventy_thousand_tiny_clouds_in_every_op(device):
    """More clouds than a CUDA grid has rows."""
    points, features = make_inputs("cpu", 4, batch=70_000)
    index = assert_identical("farthest_point_sample", device, points, 2)
    assert_identical("suppress", device, points, features[..., 0], 1.5)
    assert_close(toothops.assign(points.to(device))[-50:].cpu(), toothops.reference.assign(points[-50:]))
    assert_same_gradients(*run_both("gather", device, features, index), [features])
    assert_close(*run_both("group_votes", device, points, points, features, 1.5, 2))
    assert_close(*run_both("interpolate", device, features, toothops.reference.knn(points * 2, points, 2)))
    assert_close(*run_both("mats_loss", device, features, features, torch.eye(8), torch.ones(8)), rtol=1e-4, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["EdgeConv", "SetAbstraction", "GlobalPool"])
def test_a_layer_treats_the_last_of_seventy_thousand_clouds_as_it_would_a_few(device, name):
    call, inputs = CALLS[name]().to(device).eval(), make_inputs(device, 5, batch=70_000)
    many = outputs_and_gradients(call, inputs)
    few = outputs_and_gradients(call, [value[-3:] for value in inputs])
    assert_close([[value[-3:] for value in group] for group in many], few, rtol=1e-4, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["surface", "equal", "twice", "lattice"])
def test_four_million_points_in_every_search(device, name):
    """All pairs would need 16 trillion steps or bytes, so finishing at all shows that ties cost neither."""
    points, rows = CLOUDS[name](4_000_000)[:1].clone(), torch.randint(4_000_000, (2,))
    cloud, queries = points.to(device), points[:, rows]
    for order in ("index", "nearest"):
        found = toothops.ball_query(cloud, cloud, 0.002, 4, order=order).index[:, rows].cpu()
        assert_close(found, toothops.reference.ball_query(queries, points, 0.002, 4, order=order).index)
    samples = toothops.farthest_point_sample(cloud, 100_000).cpu()
    assert samples.unique().numel() == 100_000
    assert_close(samples[:, :4], toothops.reference.farthest_point_sample(points, 4))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@pytest.mark.parametrize("name", CALLS)
def test_a_gpu_that_is_not_the_current_one(name):
    call, inputs = CALLS[name](), make_inputs("cpu", 300)
    expected = outputs_and_gradients(call, inputs)
    with torch.cuda.device(0):
        got = outputs_and_gradients(call.to("cuda:1"), [value.to("cuda:1") for value in inputs])
        assert torch.cuda.current_device() == 0
    assert_close(got, expected, check_device=False, rtol=1e-3, atol=1e-3)
