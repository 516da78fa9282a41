"""The MATS loss (Chen et al., "Model Adaptive Tooth Segmentation", Eq. 5 to 15)."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import normalize

from toothops.reference.points import promote, within_length
from toothops.results import MatsLoss

Similarity = Literal["softmax_features", "softmax", "clamp"]
SIMILARITIES = ("softmax_features", "softmax", "clamp")
FLOOR = 1e-8


def mats_loss(
    logits: Tensor,
    features: Tensor,
    prototypes: Tensor,
    prior: Tensor,
    *,
    alpha: float = 1.0,
    beta: float = 0.5,
    gamma: float = 0.2,
    threshold: float = 0.9,
    similarity: Similarity = "softmax_features",
    pseudo_labels: Tensor | None = None,
    lengths: Tensor | None = None,
) -> MatsLoss:
    """The paper takes the log of a cosine, which may be negative. `similarity` chooses how it is made positive:
    a softmax of the features before the cosine, a softmax of the cosines, or only the floor."""
    logits, features, prototypes, prior = promote(logits, features, prototypes.detach(), prior)
    counted = within_length(logits, lengths).unsqueeze(2)
    logits, features = torch.where(counted, logits, 0), torch.where(counted, features, 1)

    log_p = logits.log_softmax(2).clamp(min=-1e4)  # a class masked with -inf adds 0, not NaN
    p = log_p.exp()
    compared = features.softmax(2) if similarity == "softmax_features" else features
    cosines = normalize(compared, dim=2) @ normalize(prototypes, dim=1).T
    phi = cosines.softmax(2) if similarity == "softmax" else cosines.clamp(min=FLOOR)

    if pseudo_labels is None:
        confidence, most_probable = p.max(2)
        pseudo_labels = torch.where(confidence >= threshold, most_probable, -1)
    chosen = pseudo_labels.unsqueeze(2) == torch.arange(logits.shape[2], device=logits.device)

    counts = counted.sum(1)
    terms = (-p * log_p, -phi * phi.log(), torch.where(chosen, -phi.detach() * log_p, 0))
    entropy, self_entropy, pseudo_label = (
        torch.where(counted, term, 0).sum() / counts.sum().clamp(min=1) for term in terms
    )

    shares = torch.where(counted, p, 0).sum(1)
    if prior.dim() == 1:
        shares, counts = shares.sum(0), counts.sum(0)
    shares = shares / counts.clamp(min=1)
    log_ratio = (shares.clamp(min=FLOOR) / prior.detach().clamp(min=FLOOR)).log()
    diversity = (shares * log_ratio).sum() / (counts > 0).sum().clamp(min=1)  # the mean over clouds that have points

    total = entropy + alpha * diversity + beta * self_entropy + gamma * pseudo_label
    return MatsLoss(total, entropy, diversity, self_entropy, pseudo_label)
