import pytest
import torch
from torch.testing import assert_close

import toothops
from tests.ops.clouds import assert_same_gradients, run_both
from tests.variants import each_variant, sized


@each_variant()
@pytest.mark.parametrize(("batch", "channels", "k"), [(1, 1, 3), (3, 37, 5), (2, 64, 40)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_equals_the_reference(device, batch, channels, k, dtype):
    points, queries = torch.rand(batch, 60, 3, dtype=dtype), torch.rand(batch, sized(1500, 20), 3, dtype=dtype)
    points[:, 1] = queries[:, 0] = points[:, 0]
    queries[:, 1] = 9
    index, sq_dist = toothops.reference.ball_query(queries, points, 0.4, k, order="nearest")
    values = torch.randn(batch, 60, channels, dtype=dtype, requires_grad=True)
    ours, expected = run_both("interpolate", device, values, toothops.Neighbors(index, sq_dist.requires_grad_()))
    assert_close(ours, expected)
    assert_same_gradients(ours, expected, [values, sq_dist])


@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e30])
def test_weights_are_inverse_distances_at_any_scale(device, scale):
    neighbors = toothops.Neighbors(torch.tensor([[[0, 1]]]), torch.tensor([[[1.0, 9.0]]]) * scale)
    for result in run_both("interpolate", device, torch.tensor([[[8.0], [4.0]]]), neighbors):
        assert result.item() == pytest.approx(7)
