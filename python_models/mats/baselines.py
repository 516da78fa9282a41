"""The parts of the paper's source-free baselines that MATS's own terms do not cover."""

import torch
from torch.nn.functional import normalize


def class_weighted_entropy(logits: torch.Tensor, priors: torch.Tensor) -> torch.Tensor:
    """AdaMI's entropy of `logits` (B, N, K): each class counts inversely to its share in `priors` (B, K)."""
    rarity = torch.where(priors > 0, 1 / priors, 0)
    log_probabilities = logits.float().log_softmax(-1)
    per_class = -(log_probabilities.exp() * log_probabilities).mean(1)
    return (per_class * normalize(rarity, p=1, dim=1)).sum(1).mean()


def centroid_sums(features: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
    """One cloud's part (K, D) of SHOT's centroids: unit features, summed by the probability of each class it shows."""
    probabilities = logits.softmax(-1)
    shown = torch.bincount(logits.argmax(-1), minlength=logits.shape[-1]) > 0
    return (probabilities * shown).T @ normalize(features, dim=-1)


def nearest_centroid(features: torch.Tensor, centroids: torch.Tensor, priors: torch.Tensor) -> torch.Tensor:
    """SHOT's labels (B, N), by cosine, among the classes that have a centroid and that each cloud's prior allows."""
    allowed = (priors > 0) & centroids.any(1)
    return (features @ normalize(centroids, dim=1).T).masked_fill(~allowed[:, None], -torch.inf).argmax(-1)
