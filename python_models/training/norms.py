"""Batch statistics of two scans are not those used at inference, so the last steps of a run use frozen ones."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from python_models.mats import freeze_norms

_FROZEN_SHARE = 0.15
_AVERAGED_BATCHES = 40


@torch.no_grad()
def settle_norms(module: nn.Module, step: int, steps: int, run_batch: Callable[[np.random.Generator], object]) -> None:
    """Put `module` in training mode for this step. `run_batch` runs it on a random batch."""
    first_frozen = steps - max(int(steps * _FROZEN_SHARE), 1)
    module.train()
    if step == first_frozen:
        norms = [norm for norm in module.modules() if isinstance(norm, nn.BatchNorm1d)]
        rng = np.random.default_rng(0)
        for batch in range(min(_AVERAGED_BATCHES, steps)):
            for norm in norms:
                norm.momentum = 1 / (batch + 1)
            run_batch(rng)
    if step >= first_frozen:
        freeze_norms(module)
