import re
import runpy
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch import nn

from toothops import reference
from toothops.models import MatsAdapter, MatsConfig, measure_source

CLASSES = 3


class OwnNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.norm, self.head = nn.Linear(2, 8), nn.BatchNorm1d(8), nn.Linear(8, CLASSES)

    def forward(self, points):
        features = self.norm(self.body(points).mT).mT.relu()
        return features, self.head(features)


def blobs(shift):
    classes = torch.arange(300).remainder(CLASSES)
    return (3.0 * torch.stack([classes, classes % 2], 1) + 0.35 * torch.randn(300, 2) + shift)[None], classes


@pytest.fixture
def trained():
    torch.manual_seed(0)
    network, (points, classes) = OwnNetwork(), blobs(0)
    optimizer = torch.optim.Adam(network.parameters(), 0.03)
    for _ in range(60):
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(points)[1][0], classes).backward()
        optimizer.step()
    features, logits = network.eval()(points)
    return network, measure_source([(features[0], logits[0], classes, 0)], groups=1)


def test_source_statistics_are_means_over_clouds():
    logits = torch.zeros(4, CLASSES)
    clouds = [
        (torch.tensor([[1.0], [3], [5], [99]]), logits, torch.tensor([0, 0, 1, -1]), 0),
        (torch.tensor([[4.0], [4], [4], [4]]), logits, torch.tensor([0, 0, 0, 0]), 0),
    ]
    source = measure_source(clouds, groups=2)
    assert source.feature_prototypes.flatten().tolist() == [3, 5, 0]
    torch.testing.assert_close(source.priors, torch.tensor([[5 / 6, 1 / 6, 0], [1 / 3] * 3]))


@pytest.mark.parametrize("layer", ["logits", "features"])
def test_the_loss_is_the_reference_on_separated_prototypes(trained, layer):
    network, source = trained
    points, _ = blobs(1.0)
    loss = MatsAdapter(network, source, MatsConfig(layer=layer))(points)
    features, logits = network(points)
    compared, prototypes = (
        (logits, source.logit_prototypes) if layer == "logits" else (features, source.feature_prototypes)
    )
    expected = reference.mats_loss(logits, compared, (prototypes / 0.2).softmax(0), source.priors[0])
    torch.testing.assert_close(tuple(loss), tuple(expected))
    assert all(term > 0 for term in loss)


def test_adapting_mends_a_shift_without_labels(trained):
    network, source = trained
    points, classes = blobs(torch.tensor([1.8, -1.3]))
    before = (network(points)[1].argmax(-1) == classes).float().mean()
    adapter = MatsAdapter(network, source)
    optimizer = torch.optim.Adam(adapter.parameters(), 0.01)
    for _ in range(60):
        optimizer.zero_grad()
        adapter(points).total.backward()
        optimizer.step()
    assert before < 0.9
    assert (network(points)[1].argmax(-1) == classes).float().mean() > 0.97


@pytest.mark.parametrize("frozen", [True, False])
def test_norm_statistics_stay_unless_asked(trained, frozen):
    network, source = trained
    before = network.norm.running_mean.clone()
    MatsAdapter(network, source, MatsConfig(frozen_norms=frozen)).train()(blobs(2.0)[0])
    assert torch.equal(network.norm.running_mean, before) == frozen


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        ("batch", [0.5, 0.3, 0.2]),
        ("cloud", [[0.6, 0.2, 0.2], [0.4, 0.4, 0.2]]),
        ("pooled", [0.4, 0.3, 0.3]),
        ("uniform", [1 / 3] * 3),
    ],
)
def test_each_reading_of_the_prior(trained, prior, expected):
    network, source = trained
    source = replace(source, priors=torch.tensor([[0.4, 0.4, 0.2], [0.6, 0.2, 0.2], [0.2, 0.3, 0.5]]))
    points = torch.cat([blobs(0.0)[0], blobs(2.0)[0]])
    loss = MatsAdapter(network, source, MatsConfig(prior=prior))(points, groups=torch.tensor([1, 0]))
    logits = network(points)[1]
    wanted = reference.mats_loss(logits, logits, torch.eye(CLASSES), torch.tensor(expected))
    torch.testing.assert_close(loss.diversity, wanted.diversity)


def test_unweighted_pseudo_labels_alone_are_plain_cross_entropy(trained):
    network, source = trained
    points, _ = blobs(1.0)
    config = MatsConfig(entropy_weight=0, alpha=0, beta=0, gamma=1, weighted=False)
    loss = MatsAdapter(network, source, config)(points)
    logits = network(points)[1][0]
    confidence, labels = logits.softmax(1).max(1)
    summed = nn.functional.cross_entropy(logits, torch.where(confidence >= 0.9, labels, -100), reduction="sum")
    torch.testing.assert_close(loss.total, summed / len(labels))


def test_the_example_adapts_its_own_network(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "adapt_own_network.py"), run_name="__main__")
    before, after = map(float, re.findall(r"([\d.]+)%", capsys.readouterr().out))
    assert before < 92 < 97 < after
