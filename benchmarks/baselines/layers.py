"""The layers and gathers in PyTorch, for graphs without padding: tuned, and as they are usually written.

They have the parameters of `toothops.reference`, so that one state dict serves every contender.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import conv2d, embedding_bag, linear, normalize

from toothops import MatsLoss, Neighbors, ball_query, reference
from toothops.reference.layers import ACTIVATIONS
from toothops.reference.mats_loss import FLOOR


def _flat(index: Tensor, count: int) -> Tensor:
    return index + count * torch.arange(len(index), device=index.device).view(-1, *[1] * (index.dim() - 1))


def gather(values: Tensor, index: Tensor) -> Tensor:
    return values.flatten(0, 1).index_select(0, _flat(index, values.shape[1]).flatten()).view(*index.shape, -1)


def interpolate(values: Tensor, neighbors: Neighbors) -> Tensor:
    weights = 1 / (neighbors.sq_dist.sqrt() + 1e-8)
    weights = (weights / weights.sum(2, keepdim=True)).flatten(0, 1)
    rows = _flat(neighbors.index, values.shape[1]).flatten(0, 1)
    mean = embedding_bag(rows, values.flatten(0, 1), mode="sum", per_sample_weights=weights)
    return mean.view(*neighbors.index.shape[:2], -1)


def group(centers: Tensor, votes: Tensor, features: Tensor, index: Tensor) -> Tensor:
    """One gather, in which padding picks a row of zeros."""
    rows = torch.nn.functional.pad(torch.cat([votes, features], dim=2), (0, 0, 0, 1))
    grouped = gather(rows, index)
    found = (index < votes.shape[1]).unsqueeze(3)
    return torch.cat([grouped[..., :3] - centers.unsqueeze(2) * found, grouped[..., 3:]], dim=3)


def _pool(layer: Any, first: Tensor) -> Tensor:
    """From the first linear's output `(B, Q, k, C)`, channels last, with a monotone activation after the max."""
    activate, hidden = ACTIVATIONS[layer.activation], layer.norms[0](first.flatten(0, 2))
    for next_linear, norm in zip(layer.linears[1:], layer.norms[1:], strict=True):
        hidden = norm(next_linear(activate(hidden)))
    hidden = hidden.view(*first.shape[:3], -1)
    return activate(hidden).max(2).values if layer.activation == "mish" else activate(hidden.max(2).values)


class TunedEdgeConv(reference.EdgeConv):
    """Per-point products, then a gather."""

    def forward(self, features: Tensor, index: Tensor) -> Tensor:
        of_offset, of_center = self.get_submodule("linears.0").weight.split(self.in_channels, dim=1)  # type: ignore[operator]
        edges = gather(linear(features, of_offset), index) + linear(features, of_center - of_offset).unsqueeze(2)
        return _pool(self, edges)


class TunedSetAbstraction(reference.SetAbstraction):
    """With toothops' own ball query, so that only the layers differ."""

    def forward(self, centers: Tensor, points: Tensor, features: Tensor) -> Tensor:  # type: ignore[override]
        index = ball_query(centers, points, self.radius, self.k).index
        weight = self.get_parameter("linears.0.weight")
        source = linear(torch.cat([points, features], dim=2), weight)
        return _pool(self, gather(source, index) - linear(centers, weight[:, :3]).unsqueeze(2))


class TunedGlobalPool(reference.GlobalPool):
    def forward(self, features: Tensor) -> Tensor:
        return _pool(self, self.linears[0](features).unsqueeze(1)).squeeze(1)


class UsualEdgeConv(reference.EdgeConv):
    """DGCNN's form: every edge's input, channels first, through 1 x 1 convolutions."""

    def forward(self, features: Tensor, index: Tensor) -> Tensor:
        neighbors = features.flatten(0, 1)[_flat(index, features.shape[1])]
        centers = features.unsqueeze(2).repeat(1, 1, index.shape[2], 1)
        hidden = torch.cat([neighbors - centers, centers], dim=3).permute(0, 3, 1, 2).contiguous()
        layers: Any = zip(self.linears, self.norms, strict=True)
        for next_linear, norm in layers:
            hidden = conv2d(hidden, next_linear.weight[..., None, None])
            hidden = ACTIVATIONS[self.activation](norm(hidden.flatten(2)).view_as(hidden))
        return hidden.max(3).values.mT


def mats_loss(
    logits: Tensor,
    features: Tensor,
    prototypes: Tensor,
    prior: Tensor,
    alpha: float = 1.0,
    beta: float = 0.5,
    gamma: float = 0.2,
    threshold: float = 0.9,
    similarity: str = "softmax_features",
    ranks: None = None,
) -> MatsLoss:
    """The two floored similarities, without the reference's masks."""
    assert similarity in ("softmax_features", "clamp") and ranks is None
    log_p = logits.log_softmax(2)
    p = log_p.exp()
    compared = features if similarity == "clamp" else p if features is logits else features.softmax(2)
    phi = (normalize(compared, dim=2) @ normalize(prototypes, dim=1).T).clamp(min=FLOOR)
    top, label = log_p.max(2, keepdim=True)
    pseudo_label = -(top * (phi.gather(2, label) * (top.exp() >= threshold)).detach()).mean()
    entropy, self_entropy, shares = -(p * log_p).sum(2).mean(), -(phi * phi.log()).sum(2).mean(), p.mean((0, 1))
    diversity = (shares * (shares.clamp(min=FLOOR) / prior.clamp(min=FLOOR)).log()).sum()
    total = entropy + alpha * diversity + beta * self_entropy + gamma * pseudo_label
    return MatsLoss(total, entropy, diversity, self_entropy, pseudo_label)
