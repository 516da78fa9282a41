"""All that MATS keeps of the source data: mean features and mean shares of each class."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch.nn.functional import one_hot


@dataclass(frozen=True)
class SourceStatistics:
    """Prototypes of both layers, (K, D) and (K, K), and one class-ratio prior for each group of clouds, (G, K)."""

    feature_prototypes: torch.Tensor
    logit_prototypes: torch.Tensor
    priors: torch.Tensor


def measure_source(
    clouds: Iterable[tuple[torch.Tensor, torch.Tensor, torch.Tensor, int]], groups: int
) -> SourceStatistics:
    """Average over clouds, each given as features (N, D), logits (N, K), classes (N,) with -1 to skip, and its group.

    A class that never occurs has a prototype of zeros. A group that never occurs has a uniform prior.
    """
    sums: list[torch.Tensor] = []
    for features, logits, classes, group in clouds:
        class_count = logits.shape[1]
        members = one_hot(classes.cpu() + 1, class_count + 1)[:, 1:].float()
        counts = members.sum(0)
        means = members.T @ torch.cat([features, logits], 1).detach().float().cpu() / counts.clamp_min(1)[:, None]
        shares = torch.outer(one_hot(torch.tensor(group), groups), counts / counts.sum().clamp_min(1))
        terms = [means, (counts > 0).float(), shares]
        sums = [total + term for total, term in zip(sums, terms, strict=True)] if sums else terms
    if not sums:
        raise ValueError("measure_source: expected at least one cloud")
    prototypes = sums[0] / sums[1].clamp_min(1)[:, None]
    priors = torch.where(sums[2].any(1, keepdim=True), sums[2], 1.0)
    return SourceStatistics(
        prototypes[:, :-class_count].clone(), prototypes[:, -class_count:].clone(), priors / priors.sum(1, keepdim=True)
    )
