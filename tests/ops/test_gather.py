import pytest
import torch

from tests.ops.clouds import assert_identical, assert_same_gradients, run_both
from tests.variants import each_variant, sized


@each_variant()
@pytest.mark.parametrize("channels", [0, 1, 3, 33, 64])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.int64, torch.bool])
def test_copies_rows_of_any_dtype(device, channels, dtype):
    values = torch.randint(0, 3, (2, 11, channels)).to(dtype)
    for shape in [(2,), (2, 0), (2, 7), (2, 5, 3)]:
        assert_identical("gather", device, values, torch.randint(-1, 11, shape))


@each_variant()
@pytest.mark.parametrize(("batch", "channels"), [(1, 3), (3, 37), (2, 64)])
def test_gradient(device, batch, channels):
    values = torch.randn(batch, 50, channels, requires_grad=True)
    index = torch.randint(-1, 50, (batch, sized(3000, 30), 9))
    assert_same_gradients(*run_both("gather", device, values, index), [values])


def test_padding_gives_zeros_and_no_gradient(device):
    values = torch.ones(1, 3, 2, requires_grad=True)
    ours, _ = run_both("gather", device, values, torch.full((1, 4), -1))
    ours.sum().backward()
    assert not ours.any()
    assert not values.grad.any()
