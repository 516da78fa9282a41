"""The MATS loss (Chen et al., "Model Adaptive Tooth Segmentation", Eq. 5 to 15)."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import normalize

from toothops.ranks import Ranks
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
    ranks: Ranks | None = None,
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

    terms = (-p * log_p, -phi * phi.log(), torch.where(chosen, -phi.detach() * log_p, 0))
    per_point = torch.cat([*(term.sum(2, keepdim=True) for term in terms), p], dim=2)
    sums = torch.where(counted, per_point, 0).sum(1)
    return loss_from_sums(sums, counted.sum((1, 2)), prior, [alpha, beta, gamma], ranks)


def loss_from_sums(sums: Tensor, counts: Tensor, prior: Tensor, weights: list[float], ranks: Ranks | None) -> MatsLoss:
    """`sums` `(B, 3 + K)` has each cloud's entropy, self-entropy, pseudo-label loss and p, over its `counts` points."""

    def batch_mean(total: Tensor, count: Tensor) -> Tensor:
        return total / count.clamp(min=1) if ranks is None else ranks.ratio(total, count)

    def divergence(shares: Tensor) -> Tensor:
        return (shares * (shares.clamp(min=FLOOR) / prior.detach().clamp(min=FLOOR)).log()).sum()

    means = batch_mean(sums.sum(0), counts.sum())
    entropy, self_entropy, pseudo_label = means[:3].unbind()
    if prior.dim() == 1:
        diversity = divergence(means[3:])
    else:  # the mean over clouds that have points
        diversity = batch_mean(divergence(sums[:, 3:] / counts.clamp(min=1).unsqueeze(1)), (counts > 0).sum())

    alpha, beta, gamma = weights
    total = entropy + alpha * diversity + beta * self_entropy + gamma * pseudo_label
    return MatsLoss(total, entropy, diversity, self_entropy, pseudo_label)
