import numpy as np
import pytest
import torch

from python_models.pipeline.clouds import Region
from python_models.pipeline.pose import estimate_pose
from python_models.semantic import KERNELS, PRESETS, REFERENCE, SemanticConfig, build_network, jaw_input
from python_models.training.losses import segmentation_losses
from tests.jaws import jaw
from toothops import fdi

JAWS = jaw_input(fdi.JAWS)


def batch(config):
    """Features and classes of an upper and a lower jaw."""
    features, classes = [], []
    for scan in (jaw(0, name) for name in fdi.JAWS):
        cloud = Region(estimate_pose(scan.mesh).apply(scan.mesh), config).sample(np.random.default_rng(0))
        features.append(cloud.features)
        classes.append(torch.from_numpy(fdi.to_class(scan.face_labels))[cloud.faces])
    return torch.stack(features), torch.stack(classes)


def train(network, optimizer, features, classes, steps, jaws=JAWS):
    losses = []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = segmentation_losses(network(features, jaws).logits, classes)["total"]
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


@pytest.mark.parametrize("preset", PRESETS)
def test_steps_on_the_kernels_match_steps_on_the_references(preset):
    config = SemanticConfig(preset, points=256)
    features, classes = batch(config)
    runs = []
    for backend in (KERNELS, REFERENCE):
        torch.manual_seed(0)
        # In float64 no near-tie between neighbours in feature space is broken differently.
        network = build_network(config, backend).double()
        optimizer = torch.optim.SGD(network.parameters(), lr=0.02)
        runs.append((train(network, optimizer, features.double(), classes, 3, JAWS.double()), network.state_dict()))
    (losses, state), (expected_losses, expected_state) = runs
    assert losses[-1] < losses[0]
    assert losses == pytest.approx(expected_losses, rel=1e-6)
    torch.testing.assert_close(state, expected_state, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("preset", PRESETS)
def test_every_parameter_gets_a_gradient(preset):
    torch.manual_seed(0)
    config = SemanticConfig(preset, points=256)
    network = build_network(config)
    # Two steps, since the input transform's last layer starts at zero.
    train(network, torch.optim.Adam(network.parameters()), *batch(config), 2, jaw_input(["upper", None]))
    assert [name for name, parameter in network.named_parameters() if not parameter.grad.abs().max() > 0] == []


@pytest.mark.slow
def test_the_paper_preset_overfits_two_small_scans():
    torch.manual_seed(0)
    config = SemanticConfig("paper", points=256)
    network, (features, classes) = build_network(config), batch(config)
    optimizer = torch.optim.Adam(network.parameters())
    for rate, steps in ((3e-3, 60), (1e-3, 30), (1e-4, 30)):
        optimizer.param_groups[0]["lr"] = rate
        train(network, optimizer, features, classes, steps)
    right = network.eval()(features, JAWS).logits.argmax(-1) == classes
    assert right[classes > 0].float().mean() > 0.9


def test_the_paper_preset_has_the_published_widths():
    shapes = {name: tuple(weight.shape) for name, weight in build_network(SemanticConfig("paper")).named_parameters()}
    stages = [shape for name, shape in shapes.items() if name.startswith("stages") and "linears" in name]
    assert stages == [(128, 30), (128, 128), (64, 128), (64, 128), (64, 64), (64, 64), (64, 128), (64, 64)]
    assert shapes["from_cloud.weight"][1] + shapes["from_point.weight"][1] == 1280
    assert shapes["classifier.weight"] == (33, 128)


def test_naming_the_jaw_only_moves_probability_between_the_jaws():
    config = SemanticConfig(points=256)
    network, (features, _) = build_network(config).eval(), batch(config)
    upper, lower = (network(features, jaw_input([name] * 2)).logits.softmax(-1) for name in fdi.JAWS)
    torch.testing.assert_close(upper[..., 1:17], lower[..., 17:])
    assert upper[..., 17:].sum(-1).max() < 1e-4


@pytest.mark.parametrize("settings", [{"preset": "huge"}, {"points": 10}, {"points": 1e4}, {"depth": float("nan")}])
def test_a_bad_configuration_is_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        SemanticConfig(**settings)
