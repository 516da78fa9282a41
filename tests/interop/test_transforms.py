"""Every op and layer under `torch.func`, and the derivatives that they lack."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

import toothops
from tests.ops.calls import CALLS, make_inputs, outputs_and_gradients, total_of

TWICE_DIFFERENTIABLE = ["knn", "knn_graph", "ball_query", "fps", "group_votes", "assign", "suppress"]


def without_running_statistics(name, device):
    return torch.func.replace_all_batch_norm_modules_(CALLS[name]().to(device).double())


@pytest.mark.parametrize("name", CALLS)
def test_grad_and_vmap_in_either_order_equal_a_loop(device, name):
    call = without_running_statistics(name, device)
    samples = [make_inputs(device, dtype=torch.float64) for _ in range(3)]
    outputs, gradients = zip(*(outputs_and_gradients(call, inputs) for inputs in samples), strict=True)
    outputs, gradients, inputs = (
        [torch.stack(parts, dim=-1) for parts in zip(*group, strict=True)] for group in (outputs, gradients, samples)
    )

    def total(*inputs):
        return total_of(call(*inputs))

    assert_close(tree_leaves(torch.vmap(call, -1, -1)(*inputs)), outputs)
    assert_close(torch.vmap(torch.func.grad(total, (0, 1)), -1, -1)(*inputs), gradients)
    assert_close(torch.func.grad(lambda *inputs: torch.vmap(total, -1)(*inputs).sum(), (0, 1))(*inputs), gradients)


def test_each_clouds_own_parameter_gradients(device):
    call, (points, features) = CALLS["EdgeConv"]().to(device).eval(), make_inputs(device, batch=3)
    parameters = dict(call.named_parameters())

    def total(parameters, points, features):
        return total_of(torch.func.functional_call(call, parameters, (points[None], features[None])))

    found = torch.vmap(torch.func.grad(total), (None, 0, 0))(parameters, points, features)
    for cloud in range(3):
        expected = torch.autograd.grad(total(parameters, points[cloud], features[cloud]), [*parameters.values()])
        assert_close([gradient[cloud] for gradient in found.values()], expected, rtol=1e-4, atol=1e-4)


def test_the_hessian_of_distances_is_the_references(device):
    points = torch.randn(1, 5, 3, dtype=torch.float64, device=device)
    found = torch.func.jacrev(torch.func.jacrev(lambda p: total_of(toothops.knn_graph(p, 3))))(points)
    assert_close(
        found, torch.autograd.functional.hessian(lambda p: total_of(toothops.reference.knn_graph(p, 3)), points)
    )


@pytest.mark.parametrize("name", TWICE_DIFFERENTIABLE)
def test_second_derivatives(device, name):
    inputs = make_inputs(device, 6, torch.float64, batch=1)
    call = CALLS[name]()
    assert torch.autograd.gradgradcheck(lambda *x: total_of(call(*x)), inputs, nondet_tol=1e-10, fast_mode=True)


@pytest.mark.parametrize("name", [name for name in CALLS if name not in TWICE_DIFFERENTIABLE])
def test_a_gradient_penalty_is_refused_rather_than_dropped(device, name):
    call, inputs = without_running_statistics(name, device), make_inputs(device, dtype=torch.float64)

    def total(features):
        return tree_leaves(call(inputs[0].detach(), features))[0].sum()

    (gradient,) = torch.autograd.grad(loss := total(inputs[1]), inputs[1], create_graph=True)
    assert_close(gradient, torch.func.grad(total)(inputs[1]))
    with pytest.raises(NotImplementedError, match="no second derivative"):
        (loss + gradient.square().sum()).backward()
    with pytest.raises(NotImplementedError, match="no second derivative"):
        torch.func.grad(lambda features: torch.func.grad(total)(features).square().sum())(inputs[1])


@pytest.mark.parametrize("name", [name for name in CALLS if name != "suppress"])
def test_forward_mode_is_refused_rather_than_zero(device, name):
    call = without_running_statistics(name, device)
    inputs = tuple(value.detach() for value in make_inputs(device, dtype=torch.float64))
    with pytest.raises(NotImplementedError, match="no forward-mode"):
        torch.func.jvp(call, inputs, inputs)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward mode"):
        call(*map(forward_ad.make_dual, inputs, inputs))


def test_a_transform_leaves_running_statistics_alone(device):
    layer = toothops.nn.GlobalPool(3, 4).to(device)
    with pytest.raises(RuntimeError, match=r"running statistics\. Call eval"):
        torch.vmap(layer)(torch.randn(2, 1, 9, 3, device=device))
    assert layer.norms[0].num_batches_tracked == 0
