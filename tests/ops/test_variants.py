import torch

import toothops
from tests.variants import CPU, CUDA, EMULATED


def test_every_listed_variant_names_settings_that_a_kernel_reads():
    device = "cuda" if torch.cuda.is_available() else "cpu"
    points = torch.randn(1, 130, 8)
    calls = {
        "spatial": lambda x: toothops.knn(x[:, :2, :3], x[..., :3], 2),
        "features": lambda x: toothops.knn(x[:, :2], x, 2),
        "fps": lambda x: toothops.farthest_point_sample(x[..., :3], 2),
        "assign": lambda x: toothops.assign(x[:, :2]),
        "mats": lambda x: toothops.mats_loss(x, x, x[0, :8], x[0, 0]),
        "edge": lambda x: toothops.nn.GlobalPool(8, 4).to(x.device)(x),
    }
    tables = [(CUDA, "cpu")] if EMULATED else [(CPU, "cpu"), *([(CUDA, device)] if device == "cuda" else [])]
    for table, where in tables:
        for kernel, settings in [(name, forced) for name in table for forced in table[name]]:
            with toothops.tuning.override(**settings) as used:
                calls[kernel](points.to(where))
            assert used == set(settings)
