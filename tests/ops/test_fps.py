import pytest
import torch

import toothops
from tests.ops.clouds import assert_identical, each_cloud, surface
from tests.variants import each_variant, native_only, sized


@each_variant("fps")
@each_cloud
def test_equals_the_reference(device, make):
    assert_identical("farthest_point_sample", device, make(sized(2500, 150)), sized(150, 8))


@each_variant("fps")
@pytest.mark.parametrize(("channels", "dtype"), [(2, torch.float32), (3, torch.float64), (7, torch.float32)])
def test_any_channels_and_dtype(device, channels, dtype):
    assert_identical("farthest_point_sample", device, surface(1300, channels).to(dtype), sized(100, 10))


@each_variant("fps")
def test_takes_every_point_once_and_then_pads(device):
    points = torch.randint(0, 2, (4, 33, 3)).float()
    points[0, 0] = torch.nan
    index = assert_identical("farthest_point_sample", device, points, 38, lengths=torch.tensor([33, 5, 1, 0]))
    assert sorted(index[0].tolist()) == [-1] * 6 + list(range(1, 33))


@native_only
@each_cloud
def test_few_samples(device, make):
    assert_identical("farthest_point_sample", device, make(2500), 9)


@each_variant("fps")
def test_start(device):
    points = torch.randn(3, 40, 3)
    points[1, 7] = points[1, 0] = torch.inf
    options = {"start": torch.tensor([9, 7, 3]), "lengths": torch.tensor([40, 40, 0])}
    assert assert_identical("farthest_point_sample", device, points, 4, **options)[:, 0].tolist() == [9, 1, -1]
    assert assert_identical("farthest_point_sample", device, points, 2, start=5)[:, 0].tolist() == [5, 5, 5]


@pytest.mark.parametrize(("shape", "count"), [((0, 5, 3), 2), ((2, 0, 3), 2), ((2, 5, 3), 0)])
def test_empty(device, shape, count):
    assert_identical("farthest_point_sample", device, torch.randn(shape), count)


@native_only
def test_a_sequence_is_its_own_sample(device):
    points = surface(100_000).to(device)
    index = assert_identical("farthest_point_sample", device, points.cpu(), 300).to(device)
    again = toothops.farthest_point_sample(toothops.gather(points, index), 100)
    assert again.tolist() == [list(range(100))] * 2
