import importlib.util
import os

os.environ.setdefault("GOMP_SPINCOUNT", "1000")  # as the commands do, for a busy machine; torch reads it as it loads

import pytest
import torch

import toothops

if importlib.util.find_spec("hypothesis"):  # `make gpu-check` runs without it
    from hypothesis import HealthCheck, settings

    settings.register_profile(
        "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )
    settings.load_profile("seeded")

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


@pytest.fixture(params=[(name, {}) for name in DEVICES], ids=DEVICES)
def device(request):
    """A device to run kernels on. `tests.variants.each_variant` adds forced settings."""
    name, forced = request.param
    with toothops.tuning.override(**forced):
        yield torch.device(name)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)
