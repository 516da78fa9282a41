"""Inputs that break point-cloud kernels, and the comparison of an op with its reference."""

import pytest
import torch
from torch.testing import assert_close

import toothops


def surface(count, channels=3):
    flat = torch.rand(2, count, 2) * 3
    return torch.sin(flat @ torch.randn(2, channels))


def lattice(count, channels=3):
    return torch.randint(0, 4 if channels <= 3 else 2, (2, count, channels)).float()


def twice(count, channels=3):
    return torch.randn(2, (count + 1) // 2, channels).repeat(1, 2, 1)[:, :count]


def clusters(count, channels=3):
    return torch.randn(2, 5, channels)[:, torch.randint(5, (count,))] + 1e-3 * torch.randn(2, count, channels)


def with_outlier(count, channels=3):
    points = surface(count, channels)
    points[0, count // 2], points[1, count // 3] = 1e12, -3e38
    return points


def with_non_finite(count, channels=3):
    points = torch.randn(2, count, channels)
    points[0, 0, 1], points[0, count // 2, -1], points[1, -1, 0] = torch.nan, torch.inf, -torch.inf
    return points


CLOUDS = {
    "noise": lambda count, channels=3: torch.randn(2, count, channels),
    "surface": surface,
    "tiny": lambda count, channels=3: surface(count, channels) * 2**-10,
    "huge": lambda count, channels=3: surface(count, channels) * 2**20,
    "far": lambda count, channels=3: lattice(count, channels) * 0.05 + 10_000,
    "equal": lambda count, channels=3: torch.ones(2, count, channels),
    "twice": twice,
    "lattice": lattice,
    "clusters": clusters,
    "outlier": with_outlier,
    "non_finite": with_non_finite,
}
each_cloud = pytest.mark.parametrize("make", CLOUDS.values(), ids=CLOUDS)


def moved(value, device):
    if isinstance(value, toothops.Neighbors):
        return toothops.Neighbors(*(part.to(device) for part in value))
    return value.to(device) if isinstance(value, torch.Tensor) else value


def run_both(name, device, *arguments, **options):
    """The op's result on `device`, and the reference's on the CPU. Gradients of both reach the same leaves."""
    ours = getattr(toothops, name)(
        *(moved(value, device) for value in arguments), **{key: moved(value, device) for key, value in options.items()}
    )
    ours = ours.cpu() if isinstance(ours, torch.Tensor) else type(ours)(*(part.cpu() for part in ours))
    return ours, getattr(toothops.reference, name)(*arguments, **options)


def assert_identical(name, device, *arguments, **options):
    ours, expected = run_both(name, device, *arguments, **options)
    assert_close(ours, expected, rtol=0, atol=0)
    return ours


def assert_same_gradients(ours, expected, leaves, expected_leaves=None, tolerance=1e-4):
    """Within `tolerance` of each gradient's largest entry, for a random pull on the outputs."""
    pull = torch.randn_like(expected)
    gradients = torch.autograd.grad(ours, leaves, pull.to(ours), retain_graph=True, materialize_grads=True)
    wanted = torch.autograd.grad(expected, expected_leaves or leaves, pull, retain_graph=True, materialize_grads=True)
    for got, want in zip(gradients, wanted, strict=True):
        scale = float(want.abs().max()) if want.numel() else 0
        assert_close(got.to(want), want, rtol=0, atol=tolerance * max(scale, 1e-3))
