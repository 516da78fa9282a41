import pytest
import torch
from torch.testing import assert_close

from tests.ops.clouds import assert_same_gradients, run_both
from tests.variants import each_variant, sized


@each_variant()
@pytest.mark.parametrize("channels", [0, 5, 64])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_equals_the_reference(device, channels, dtype):
    shapes = [(3, sized(200, 9), 3), (3, 80, 3), (3, 80, channels)]
    centers, votes, features = leaves = [torch.rand(shape, dtype=dtype) for shape in shapes]
    centers[0, 0], votes[1, 50:], features[1, 50:] = torch.nan, torch.nan, torch.nan
    lengths = {"center_lengths": torch.tensor([9, 4, 9]), "vote_lengths": torch.tensor([80, 50, 0])}
    ours, expected = run_both("group_votes", device, *(leaf.requires_grad_() for leaf in leaves), 0.3, 7, **lengths)
    assert_close(ours, expected, rtol=0, atol=0)
    assert_same_gradients(ours.values, expected.values, leaves)


def test_an_empty_ball_pools_to_zero_and_spares_point_zero(device):
    votes, features = torch.zeros(1, 4, 3, requires_grad=True), torch.ones(1, 4, 2, requires_grad=True)
    groups, _ = run_both("group_votes", device, torch.full((1, 1, 3), 9.0), votes, features, 1.0, 3)
    pooled = groups.values.amax(2)
    pooled.sum().backward()
    assert not pooled.any()
    assert not votes.grad.any()
    assert not features.grad.any()
