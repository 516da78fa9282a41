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

    terms = [-p * log_p, -phi * phi.log(), torch.where(chosen, -phi.detach() * log_p, 0)]
    per_point = torch.cat([*(term.sum(2, keepdim=True) for term in terms), p], dim=2)
    sums = torch.where(counted, per_point, 0).sum(1)
    return combine_sums(sums, logits.shape[1], lengths, prior, alpha, beta, gamma)


def combine_sums(
    sums: Tensor, point_count: int, lengths: Tensor | None, prior: Tensor, alpha: float, beta: float, gamma: float
) -> MatsLoss:
    """The loss from each cloud's `(B, 3 + K)` sums of entropy, self-entropy, pseudo-label loss and probabilities."""
    counts = sums.new_full(sums.shape[:1], point_count) if lengths is None else lengths.to(sums.dtype)
    if prior.dim() == 1:
        sums, counts = sums.sum(0, keepdim=True), counts.sum(0, keepdim=True)
    entropy, self_entropy, pseudo_label = sums[:, :3].sum(0) / counts.sum().clamp(min=1)
    shares = sums[:, 3:] / counts.clamp(min=1).unsqueeze(1)
    log_ratio = (shares.clamp(min=FLOOR) / prior.detach().to(sums.dtype).clamp(min=FLOOR)).log()
    diversity = (shares * log_ratio).sum() / (counts > 0).sum().clamp(min=1)  # the mean over clouds that have points
    total = entropy.add(diversity, alpha=alpha).add(self_entropy, alpha=beta).add(pseudo_label, alpha=gamma)
    return MatsLoss(total, entropy, diversity, self_entropy, pseudo_label)
