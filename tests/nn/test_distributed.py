"""Each rank compares its part of a shared batch with the whole batch, which it also runs alone."""

import copy
import re
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.testing import assert_close

import toothops
from python_models.points import PointNorm
from tests.processes import on_ranks
from toothops.distributed import Ranks, synchronize_norms

SPLITS = [(2, 2), (3, 1), (0, 4)]


class Network(nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.single = layers.EdgeConv(3, (6,))
        self.deep = layers.EdgeConv(6, (5, 7, 4), activation="mish")
        self.balls = layers.SetAbstraction(4, (5, 4), 1.0, 6)
        self.pool = layers.GlobalPool(4, 4)
        self.plain = nn.Sequential(PointNorm(4), nn.Mish(), nn.BatchNorm1d(20, affine=False, momentum=None))
        self.deep.norms[1].eval()
        for name, parameter in self.named_parameters():
            if parameter.ndim == 1:
                nn.init.normal_(parameter, mean="weight" in name)

    def forward(self, points):
        index = toothops.ball_query(points, points, 1.5, 5).index
        features = self.balls(points, points, self.deep(self.single(points, index), index))
        return self.plain(features + self.pool(features)[:, None])


def assert_shared_like_whole(whole, shared, split, wrap=lambda network: network):
    points, weights = torch.randn(4, 20, 3).double().requires_grad_(), torch.randn(4, 20, 4).double()
    expected = whole(points)
    (expected * weights).sum().backward()

    own_points, own_weights, own_expected, own_gradient = (
        tensor.detach().split(split)[dist.get_rank()] for tensor in (points, weights, expected, points.grad)
    )
    wrapped = wrap(shared)
    out = wrapped(own_points.requires_grad_())
    (out * own_weights).sum().backward()
    assert_close((out, own_points.grad), (own_expected, own_gradient))
    assert_close(shared.state_dict(), whole.state_dict())
    gradients = [Ranks().sum(parameter.grad) for parameter in shared.parameters()]
    assert_close(gradients, [parameter.grad for parameter in whole.parameters()])


def layers_job():
    dist.init_process_group("gloo")
    for layers in (toothops.nn, toothops.reference):
        for split in SPLITS:
            whole = Network(layers).double()
            assert_shared_like_whole(whole, copy.deepcopy(synchronize_norms(copy.deepcopy(whole))), split)

    whole = Network(toothops.nn).double()
    with pytest.raises(AssertionError, match="not close"):
        assert_shared_like_whole(whole, copy.deepcopy(whole), (2, 2))

    whole = Network(toothops.nn).double()
    whole.plain = nn.Identity()
    assert_shared_like_whole(whole, nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(whole)), (3, 1))

    alone, _ = dist.new_subgroups(1)
    norm, values = synchronize_norms(nn.BatchNorm1d(3), Ranks(alone)), torch.randn(9, 3) + dist.get_rank()
    assert_close(norm(values), nn.BatchNorm1d(3)(values))

    images = torch.randn(4, 3, 5, 6) + 1000
    out = synchronize_norms(nn.BatchNorm2d(3))(images.chunk(2)[dist.get_rank()])
    assert_close(out, nn.BatchNorm2d(3).double()(images.double()).float().chunk(2)[dist.get_rank()])


def test_layers_and_plain_norms_share_their_statistics():
    on_ranks(2, layers_job)


def loss_job():
    dist.init_process_group("gloo")
    logits, features = (4 * torch.randn(4, 30, width).double() for width in (5, 7))
    prototypes, priors = torch.rand(5, 7).double(), torch.rand(4, 5).double().softmax(1)
    pull = torch.randn(5).double()

    def run(mats_loss, own, per_cloud, lengths, ranks):
        inputs = [own(tensor).clone().requires_grad_() for tensor in (logits, features)]
        prior = own(priors) if per_cloud else ranks.mean(own(priors)) if ranks else priors.mean(0)
        terms = mats_loss(*inputs, prototypes, prior, lengths=lengths and own(torch.tensor(lengths)), ranks=ranks)
        return torch.stack(terms), torch.autograd.grad(torch.stack(terms) @ pull, inputs)

    for split in SPLITS:

        def own(tensor, split=split):
            return tensor.split(split)[dist.get_rank()]

        for options in ((False, None), (False, [30, 4, 0, 17]), (True, None), (True, [30, 4, 0, 17])):
            expected, gradients = run(toothops.mats_loss, lambda tensor: tensor, *options, None)
            for mats_loss in (toothops.mats_loss, toothops.reference.mats_loss):
                assert_close(run(mats_loss, own, *options, Ranks()), (expected, [2 * own(g) for g in gradients]))


def test_the_loss_is_that_of_the_whole_batch():
    on_ranks(2, loss_job)


def compiled_job():
    dist.init_process_group("gloo")
    whole = Network(toothops.nn).double()
    shared = synchronize_norms(copy.deepcopy(whole))
    assert_shared_like_whole(whole, shared, (2, 2), lambda network: torch.compile(network, backend="aot_eager"))


@pytest.mark.slow
def test_compiled_layers_share_their_statistics():
    on_ranks(2, compiled_job)


def example_job():
    (example,) = re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/distributed.md").read_text(), re.S
    )
    exec(example, names := {})
    for tensor in (names["loss"].total.detach(), *names["network"].state_dict().values()):
        assert_close(Ranks().sum(tensor), 2 * tensor)


def test_the_manuals_example_keeps_the_ranks_alike():
    on_ranks(2, example_job)


def test_alone_synchronised_norms_are_the_ordinary_ones():
    network, points = Network(toothops.nn), torch.randn(2, 20, 3)
    assert torch.equal(synchronize_norms(copy.deepcopy(network))(points), network(points))


def test_the_loss_refuses_a_bare_process_group():
    with pytest.raises(TypeError, match="ranks must be a"):
        toothops.mats_loss(torch.ones(1, 2, 3), torch.ones(1, 2, 3), torch.eye(3), torch.ones(3), ranks="world")
