import pytest
import torch

from tests.ops.clouds import assert_identical, each_cloud, surface
from tests.variants import each_variant, sized


@each_variant()
@each_cloud
def test_equals_the_reference(device, make):
    centers = make(sized(200, 40))
    radius = float((centers[0, 1:9] - centers[0, 9:17]).norm(dim=1).median())
    assert_identical("suppress", device, centers, torch.randint(-3, 4, centers.shape[:2]) / 2, radius / 2)


@each_variant()
@pytest.mark.parametrize(("channels", "dtype"), [(2, torch.float32), (3, torch.float64), (7, torch.float32)])
def test_many_centres_of_any_channels_and_dtype(device, channels, dtype):
    centers = surface(sized(1100, 600), channels).to(dtype)[:1]
    keep = assert_identical("suppress", device, centers, torch.randn(centers.shape[:2]), sized(0.15, 1))
    assert 1 < keep.sum() < keep.numel()


def on_a_line(device, places, scores, radius):
    keep = assert_identical("suppress", device, torch.tensor([places]).unsqueeze(2), torch.tensor([scores]), radius)
    return keep[0].nonzero()[:, 0].tolist()


def test_a_suppressed_centre_suppresses_nothing(device):
    assert on_a_line(device, [0.0, 1, 2], [3.0, 2, 1], 1.5) == [0, 2]


def test_the_ball_is_open(device):
    assert on_a_line(device, [0.0, 1, 1], [1.0, 2, 3], 1) == [0, 2]
    assert on_a_line(device, [0.0, 1, 1], [1.0, 2, 3], 0) == [0, 1, 2]
    assert on_a_line(device, [0.0, 1, 1e9], [1.0, 3, 2], torch.inf) == [1]


def test_ties_go_by_index(device):
    assert on_a_line(device, [0.0, 0, 5, 5], [-0.0, 0, 0, -0.0], 1) == [0, 2]


def test_what_is_never_kept(device):
    places, scores = [torch.nan, torch.inf, 0, 0, 5, 9], [9, 9, torch.nan, 1, -torch.inf, torch.inf]
    assert on_a_line(device, places, scores, 1) == [3, 4, 5]


@pytest.mark.parametrize("shape", [(0, 5, 3), (2, 0, 3)])
def test_empty(device, shape):
    assert_identical("suppress", device, torch.randn(shape), torch.randn(shape[:2]), 1)
