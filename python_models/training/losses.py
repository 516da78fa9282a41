"""The supervised loss."""

import torch
from torch.nn.functional import nll_loss

from python_models.training.sharing import BATCH
from toothops import fdi


def segmentation_losses(logits: torch.Tensor, classes: torch.Tensor) -> dict[str, torch.Tensor]:
    """Cross-entropy, plus soft Dice over the teeth present, which counts a small tooth as much as a large one."""
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    log_probabilities = logits.log_softmax(-1)
    known = classes != fdi.UNKNOWN
    summed = nll_loss(log_probabilities.flatten(0, 1), classes.flatten(), ignore_index=fdi.UNKNOWN, reduction="sum")
    cross_entropy = BATCH.ratio(summed, known.sum())

    probabilities, slots = log_probabilities.exp(), classes.clamp_min(0)
    per_class = logits.new_zeros(len(logits), logits.shape[-1])
    overlap = per_class.scatter_add(1, slots, probabilities.gather(-1, slots[..., None])[..., 0])[:, 1:]
    true_size = per_class.scatter_add(1, slots, known.to(logits.dtype))[:, 1:]
    predicted_size = (probabilities * known[..., None]).sum(1)[:, 1:]
    misses = 1 - 2 * overlap / (true_size + predicted_size).clamp_min(1)
    dice = BATCH.ratio((misses * (true_size > 0)).sum(), (true_size > 0).sum())
    return {"total": cross_entropy + dice, "cross-entropy": cross_entropy, "dice": dice}
