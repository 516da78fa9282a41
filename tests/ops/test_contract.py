"""What every op and layer promises, whatever it computes."""

import pytest
import torch
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

import toothops
from tests.variants import EMULATED, native_only


class Call(torch.nn.Module):
    """An op as a module of (points (B, N, 3), features (B, N, 8))."""

    def __init__(self, function, layer=None):
        super().__init__()
        self.function, self.layer = function, layer

    def forward(self, points, features):
        return self.function(*([] if self.layer is None else [self.layer]), points, features)


def loss(points, features):
    return toothops.mats_loss(features, points, features.new_ones(8, 3).tril(), features.new_ones(8) / 8, threshold=0)


CALLS = {
    "knn": lambda: Call(lambda p, f: tuple(toothops.knn(p[:, :5] * 2, p, 3))),
    "knn_graph": lambda: Call(lambda p, f: tuple(toothops.knn_graph(f, 3, include_self=False))),
    "ball_query": lambda: Call(lambda p, f: tuple(toothops.ball_query(p[:, :5] * 2, p, 50.0, 3))),
    "fps": lambda: Call(lambda p, f: toothops.gather(f, toothops.farthest_point_sample(p, 4))),
    "interpolate": lambda: Call(lambda p, f: toothops.interpolate(f, toothops.knn(p * 2, p, 3))),
    "group_votes": lambda: Call(lambda p, f: tuple(toothops.group_votes(p[:, :5] * 2, p, f, 1.5, 3))),
    "assign": lambda: Call(lambda p, f: toothops.gather(f, toothops.assign(p))),
    "suppress": lambda: Call(lambda p, f: f * toothops.suppress(p, f[..., 0], 1.5).unsqueeze(2)),
    "mats_loss": lambda: Call(lambda p, f: loss(p, f)[1:4]),
    "EdgeConv": lambda: Call(
        lambda layer, p, f: layer(f, toothops.knn_graph(p, 3).index),
        toothops.nn.EdgeConv(8, (4, 5, 3), activation="mish"),
    ),
    "SetAbstraction": lambda: Call(
        lambda layer, p, f: layer(p[:, :5], p, f), toothops.nn.SetAbstraction(8, (4,), 2.0, 3)
    ),
    "GlobalPool": lambda: Call(lambda layer, p, f: layer(f), toothops.nn.GlobalPool(8, 4)),
}


@pytest.fixture(params=CALLS)
def call(request, device):
    return CALLS[request.param]().to(device)


def make_inputs(device, count=9, dtype=torch.float32):
    return [torch.randn(2, count, width, dtype=dtype, device=device, requires_grad=True) for width in (3, 8)]


def outputs_and_gradients(call, inputs):
    outputs = tree_leaves(call(*inputs))
    total = sum(output.square().sum() + output.sum() for output in outputs if output.requires_grad)
    return outputs, torch.autograd.grad(total, inputs, materialize_grads=True)


def test_strides_do_not_matter_and_inputs_stay_unchanged(call, device):
    inputs = make_inputs(device)
    before = [value.detach().clone() for value in inputs]
    sliced = torch.cat([inputs[0], inputs[0]], dim=2)[..., :3]
    transposed = inputs[1].transpose(1, 2).contiguous().transpose(1, 2)
    assert_close(outputs_and_gradients(call, [sliced, transposed]), outputs_and_gradients(call, inputs))
    assert_close(inputs, before, rtol=0, atol=0)


def test_alignment_does_not_matter(call, device):
    inputs = make_inputs(device)
    shifted = [torch.cat([value.new_zeros(1), value.flatten()])[1:].view_as(value) for value in inputs]
    assert_close(outputs_and_gradients(call, shifted), outputs_and_gradients(call, inputs))


def test_the_deterministic_switch_gives_equal_bits(call, device, monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    inputs = make_inputs(device, 40 if EMULATED else 4000)
    usual = outputs_and_gradients(call, inputs)
    torch.use_deterministic_algorithms(True)
    try:
        first, second = outputs_and_gradients(call, inputs), outputs_and_gradients(call, inputs)
    finally:
        torch.use_deterministic_algorithms(False)
    assert_close(first, second, rtol=0, atol=0)
    assert_close(first, usual, rtol=1e-3, atol=1e-2)


@native_only
def test_gradcheck(call, device):
    def floats(*inputs):
        return tuple(output for output in tree_leaves(call.double()(*inputs)) if output.is_floating_point())

    assert torch.autograd.gradcheck(floats, make_inputs(device, dtype=torch.float64), nondet_tol=1e-10)


@native_only
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_inputs_are_computed_in_float32(call, device, dtype):
    inputs = make_inputs(device, dtype=dtype)
    outputs, gradients = outputs_and_gradients(call, inputs)
    expected = tree_leaves(call(*(value.float() for value in inputs)))
    assert_close(outputs, expected, check_dtype=False, rtol=2e-2, atol=2e-2)
    assert all(gradient.dtype == dtype and gradient.isfinite().all() for gradient in gradients)


@native_only
def test_autocast_changes_nothing(call, device):
    inputs = make_inputs(device)
    with torch.autocast(device.type, torch.bfloat16):
        under_autocast = outputs_and_gradients(call, inputs)
    assert_close(under_autocast, outputs_and_gradients(call, inputs))


@native_only
def test_compiles_as_one_graph_with_changing_sizes(call, device):
    torch.compiler.reset()
    compiled = torch.compile(call, fullgraph=True, dynamic=True, backend="aot_eager")
    for count in (9, 14):
        inputs = make_inputs(device, count)
        assert_close(outputs_and_gradients(compiled, inputs), outputs_and_gradients(call, inputs))


@native_only
def test_exports_with_its_gradient(call, device):
    inputs = make_inputs(device)
    exported = torch.export.export(call.eval(), tuple(value.detach() for value in inputs)).module()
    assert_close(outputs_and_gradients(exported, inputs), outputs_and_gradients(call, inputs))


@native_only
def test_opcheck_on_every_kernel_call(call, device):
    calls = []

    class Recorder(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, op, types, arguments=(), options=None):
            if op.namespace == "toothops":
                calls.append((op, [value.detach() if torch.is_tensor(value) else value for value in arguments]))
            return op(*arguments, **(options or {}))

    with Recorder():
        outputs_and_gradients(call, make_inputs(device))
    assert calls
    for op, arguments in calls:
        torch.library.opcheck(op, tuple(arguments), test_utils=("test_schema", "test_faketensor"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", CALLS)
def test_replays_as_a_cuda_graph_from_a_side_stream(name):
    call, inputs, stream = CALLS[name]().cuda(), make_inputs("cuda", 500), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        outputs_and_gradients(call, inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        captured = outputs_and_gradients(call, inputs)
    for value in inputs:
        value.data.normal_()
    graph.replay()
    assert_close(captured, outputs_and_gradients(call, inputs), rtol=1e-3, atol=1e-3)
