import copy

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from python_models.mats import MatsAdapter, SourceStatistics, freeze_norms
from python_models.semantic import PRESETS, SemanticConfig, build_network
from python_models.training.losses import segmentation_losses
from python_models.training.step import TrainingStep


def source_step(network, **options):
    def losses(features, jaws, classes):
        return segmentation_losses(network(features, jaws).logits, classes)

    return TrainingStep(network, losses, 0.01, **options)


def adaptation_step(network, **options):
    source = SourceStatistics(torch.eye(33), torch.eye(33), torch.full((2, 33), 1 / 33))
    adapter = MatsAdapter(network, source)

    def losses(features, jaws, _):
        return adapter(features, jaws, groups=jaws.argmax(1))._asdict()

    return TrainingStep(adapter, losses, 0.01, **options)


def batch(device="cpu"):
    features = torch.randn(2, 256, 15)
    return [
        tensor.to(device) for tensor in (features, torch.eye(2), (features[..., 0] > 0) * torch.tensor([[1], [17]]))
    ]


@pytest.mark.parametrize("make_step", [source_step, adaptation_step])
@pytest.mark.parametrize("preset", PRESETS)
def test_a_step_never_reads_a_value_on_the_host(preset, make_step):
    # Fake tensors have no values: `.item()`, a branch on a tensor or a masked selection would raise.
    with FakeTensorMode():
        step, tensors = make_step(build_network(SemanticConfig(preset))), batch()
        total = step(1e-3, *tensors)["total"]
        assert total.shape == ()
        with pytest.raises(RuntimeError):
            total.item()


@pytest.mark.parametrize("make_step", [source_step, adaptation_step])
@pytest.mark.parametrize("preset", PRESETS)
def test_mixed_precision_follows_float32(preset, make_step):
    torch.manual_seed(0)
    network, tensors, runs = build_network(SemanticConfig(preset)), batch(), []
    for mixed_precision in (False, True):
        torch.manual_seed(0)
        step = make_step(copy.deepcopy(network), mixed_precision=mixed_precision)
        runs.append(torch.stack([step(1e-4, *tensors)["total"] for _ in range(2)]))
    assert not torch.equal(*runs)
    torch.testing.assert_close(*runs, rtol=0.03, atol=0)


def test_a_cuda_graph_is_refused_on_the_cpu():
    with pytest.raises(ValueError, match="needs a CUDA device"):
        source_step(build_network(SemanticConfig()), cuda_graph=True)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("make_step", [source_step, adaptation_step])
def test_replayed_steps_equal_ordinary_ones(make_step):
    torch.manual_seed(0)
    network, batches, runs = build_network(SemanticConfig()).cuda(), [batch("cuda") for _ in range(12)], []
    for cuda_graph in (False, True):
        step, totals = make_step(copy.deepcopy(network), cuda_graph=cuda_graph), []
        for index, tensors in enumerate(batches):
            if index == 6:
                freeze_norms(step.module)
            totals.append(step(1e-4 * (1 + index % 3), *tensors)["total"])
        runs.append(torch.stack(totals))
    torch.testing.assert_close(*runs, rtol=5e-3, atol=0)
