import copy

import pytest
import torch
from torch.testing import assert_close

import toothops
from tests.ops.clouds import assert_same_gradients, moved
from tests.variants import each_variant, native_only, sized


def twins(name, device, *arguments, dtype=torch.float32, **options):
    """The fused layer, and its reference in float64, with norms whose gains have both signs."""
    expected = getattr(toothops.reference, name)(*arguments, **options)
    for norm in expected.norms:
        for tensor in (norm.weight.data, norm.bias.data, norm.running_mean):
            tensor.normal_()
        norm.running_var.uniform_(0.5, 2)
    ours = getattr(toothops.nn, name)(*arguments, **options)
    ours.load_state_dict(expected.state_dict())
    return ours.to(device, dtype), expected.double()


def check(ours, expected, *inputs, tolerance=2e-4, **options):
    weight = ours.linears[0].weight
    leaves = [value.requires_grad_() for value in inputs if value.is_floating_point()]

    def cast(device, dtype):
        return [value.to(device, dtype if value.is_floating_point() else None) for value in inputs]

    out = ours(
        *cast(weight.device, weight.dtype), **{key: moved(value, weight.device) for key, value in options.items()}
    )
    wanted = expected(*cast("cpu", torch.float64), **options)
    assert_close(out.to(wanted), wanted, rtol=tolerance, atol=tolerance)
    assert_same_gradients(out, wanted, [*leaves, *ours.parameters()], [*leaves, *expected.parameters()], tolerance)
    assert_close(ours.state_dict(), expected.state_dict(), check_dtype=False, check_device=False, rtol=1e-4, atol=1e-4)


def graph(batch, count, k):
    index = torch.randint(count, (batch, count, k))
    index[torch.rand(index.shape) < 0.2] = -1
    index[:, 1] = -1
    return index


@each_variant("edge")
@pytest.mark.parametrize("activation", ["relu", "leaky_relu", "mish"])
@pytest.mark.parametrize("widths", [(19,), (32, 21), (9, 16, 7)])
@pytest.mark.parametrize("training", [True, False])
def test_edge_conv_equals_the_reference(device, activation, widths, training):
    layers = [layer.train(training) for layer in twins("EdgeConv", device, 5, widths, activation=activation)]
    check(*layers, torch.randn(2, sized(40, 12), 5), graph(2, sized(40, 12), 6))


@each_variant("edge")
@pytest.mark.parametrize(
    ("batch", "count", "k", "widths"),
    [(1, sized(400, 10), 20, (64, 70)), (3, sized(200, 6), 7, (130,)), (1, 3, 300, (8,)), (2, 3, 150, (8, 8, 8, 8))],
)
def test_edge_conv_across_tiles_and_threads(device, batch, count, k, widths):
    layers = twins("EdgeConv", device, 4, widths, dtype=torch.float64)
    check(*layers, torch.randn(batch, count, 4, dtype=torch.float64), graph(batch, count, k), tolerance=1e-8)


def test_a_mix_of_frozen_and_cumulative_norms(device):
    layers = twins("EdgeConv", device, 3, (8, 8, 8))
    for layer in layers:
        layer.norms[1].eval()
        layer.norms[2].momentum = None
    for _ in range(2):
        check(*layers, torch.randn(1, 12, 3), graph(1, 12, 4))


def test_statistics_survive_a_large_mean(device):
    layers = twins("EdgeConv", device, 3, (8,), activation="mish")
    check(*layers, torch.randn(1, sized(500, 30), 3) + 300, graph(1, sized(500, 30), 8), tolerance=1e-2)


def test_nan_in_unused_rows_reaches_nothing(device):
    features = torch.randn(2, 10, 3)
    features[0, 6:] = features[1] = torch.nan
    index = toothops.reference.knn_graph(features, 4).index
    check(*twins("EdgeConv", device, 3, (8, 8)), features, index)


@native_only
def test_nan_in_unused_rows_reaches_no_gradient_after_export(device):
    features = torch.randn(1, 10, 3, device=device)
    features[0, 6:] = torch.nan
    layer, index = toothops.nn.EdgeConv(3, (8,)).to(device).eval(), toothops.knn_graph(features, 4).index
    exported = torch.export.export(layer, (features, index)).module()
    assert_close(
        *(torch.autograd.grad(each(features, index).sum(), [*each.parameters()]) for each in (exported, layer))
    )


@pytest.mark.parametrize("shape", [(0, 4, 2), (2, 0, 2), (2, 4, 0), (2, 4, 2)])
def test_a_graph_without_edges_gives_zeros_and_keeps_the_statistics(device, shape):
    layer = toothops.nn.EdgeConv(3, (4, 5)).to(device)
    before = copy.deepcopy([(norm.running_mean, norm.running_var) for norm in layer.norms])
    out = layer(torch.randn(*shape[:2], 3, device=device), torch.full(shape, -1, device=device))
    out.sum().backward()
    assert out.shape == (*shape[:2], 5)
    assert not out.any()
    assert not any(parameter.grad.any() for parameter in layer.parameters())
    assert_close([(norm.running_mean, norm.running_var) for norm in layer.norms], before)


@each_variant()
@pytest.mark.parametrize(("channels", "widths"), [(0, (8,)), (6, (16, 16, 24))])
@pytest.mark.parametrize("offset", [0, 10_000])
def test_set_abstraction_equals_the_reference(device, channels, widths, offset):
    points = torch.randint(0, 64, (2, 90, 3)) / 64 + offset
    centers = torch.cat([points[:, :11], points[:, :1] + 5], dim=1)
    points[1, 70:] = torch.nan
    features = [torch.randn(2, 90, channels)] if channels else []
    layers = twins("SetAbstraction", device, channels, widths, 0.3, 8)
    check(*layers, centers, points, *features, point_lengths=torch.tensor([90, 70]))


def test_set_abstraction_without_centres_gives_zero_gradients(device):
    points = torch.randn(2, 30, 3, device=device, requires_grad=True)
    layer = toothops.nn.SetAbstraction(0, (4, 4), 1.0, 3).to(device)
    layer(points[:, :0], points).sum().backward()
    assert not any(leaf.grad.any() for leaf in [points, *layer.parameters()])


@each_variant()
@pytest.mark.parametrize("activation", ["relu", "mish"])
@pytest.mark.parametrize("training", [True, False])
def test_global_pool_equals_the_reference(device, activation, training):
    layers = [layer.train(training) for layer in twins("GlobalPool", device, 11, 37, activation=activation)]
    check(*layers, torch.randn(2, 270, 11))


@native_only
def test_gradients_hold_at_the_papers_size(device):
    layers = twins("EdgeConv", device, 15, (32, 32), activation="mish")
    features = torch.randn(1, 10_000, 15)
    check(*layers, features, toothops.knn_graph(features, 20).index, tolerance=5e-3)
