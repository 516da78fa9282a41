"""What every op and layer promises, whatever it computes."""

import copy
import io
from functools import partial

import pytest
import torch
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

from tests.ops.calls import CALLS, make_inputs, outputs_and_gradients
from tests.variants import EMULATED, native_only


@pytest.fixture(params=CALLS)
def call(request, device):
    return CALLS[request.param]().to(device)


def test_strides_do_not_matter_and_inputs_stay_unchanged(call, device):
    inputs = make_inputs(device)
    before = [value.detach().clone() for value in inputs]
    sliced = torch.cat([inputs[0], inputs[0]], dim=2)[..., :3]
    transposed = inputs[1].transpose(1, 2).contiguous().transpose(1, 2)
    assert_close(outputs_and_gradients(call, [sliced, transposed]), outputs_and_gradients(call, inputs))
    assert_close(inputs, before, rtol=0, atol=0)


def test_an_expanded_gradient_acts_as_its_copy(call, device):
    inputs = make_inputs(device)
    outputs = [output for output in tree_leaves(call(*inputs)) if output.requires_grad]
    expanded = [output.new_full((), 0.5).expand_as(output) for output in outputs]
    gradients = [
        torch.autograd.grad(outputs, inputs, pulls, retain_graph=True, materialize_grads=True)
        for pulls in (expanded, [pull.contiguous() for pull in expanded])
    ]
    assert_close(*gradients)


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
def test_inference_mode_and_checkpointing_change_nothing(call, device):
    inputs = make_inputs(device)
    expected = outputs_and_gradients(call, inputs)
    assert_close(outputs_and_gradients(partial(checkpoint, call, use_reentrant=False), inputs), expected)
    with torch.inference_mode():
        assert_close(tree_leaves(call(*(value.clone() for value in inputs))), expected[0])


# Clouds and points. The first shares no size with a width, which torch would take for a rule.
SIZES = [(6, 14), (2, 9), (3, 250), (7, 501)]


@native_only
@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_compiles_once_as_one_graph_for_every_size(call, device, backend):
    torch.compiler.reset()
    twin = copy.deepcopy(call)
    compiled = torch.compile(twin, fullgraph=True, dynamic=True, backend=backend)
    for step, (batch, count) in enumerate(SIZES):
        inputs = make_inputs(device, count, batch=batch)
        with torch.compiler.set_stance("fail_on_recompile" if step else "default"):
            got = outputs_and_gradients(compiled, inputs)
        assert_close(got, outputs_and_gradients(call, inputs), rtol=1e-3, atol=1e-3)
    assert_close(twin.state_dict(), call.state_dict())


@native_only
def test_exports_for_every_size_with_its_gradient(call, device):
    example = tuple(value.detach() for value in make_inputs(device, 14))
    sizes = {0: torch.export.Dim("clouds"), 1: torch.export.Dim("points", min=6)}
    file = io.BytesIO()
    torch.export.save(torch.export.export(call.eval(), example, dynamic_shapes=(sizes, sizes)), file)
    exported = torch.export.load(file).module()
    for batch, count in [*SIZES, (1, 6)]:
        inputs = make_inputs(device, count, batch=batch)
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
