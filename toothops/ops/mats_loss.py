"""The fused MATS loss."""

from typing import Any

import torch
from torch import Tensor

from toothops.extension import kernels
from toothops.ops.arguments import Arguments
from toothops.ops.differentiable import first_order, traced_as
from toothops.ranks import Ranks
from toothops.reference.mats_loss import SIMILARITIES, Similarity, loss_from_sums
from toothops.results import MatsLoss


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
    """MATS's adaptation loss for `logits` `(B, N, K)` and `features` `(B, N, D)`; each term is a mean over points.

    `prototypes` `(K, D)` are already separated. A `prior` `(K,)` is compared with the batch's mean prediction, and
    one `(B, K)` with each cloud's. A point's pseudo-label is its most probable class if that reaches `threshold`,
    unless `pseudo_labels` `(B, N)` gives them (-1 skips a point). Prototypes, prior, pseudo-labels and their weights
    are constants. `toothops.reference.mats_loss` has the formulas and the readings of `similarity`.

    With `ranks`, the batch is all their clouds together, and each of them gets the same loss.
    """
    check = Arguments("mats_loss")
    check.floats("logits", logits, "BNK")
    check.floats("features", features, "BND")
    check.floats("prototypes", prototypes, "KD")
    check.floats("prior", prior, "BK" if isinstance(prior, Tensor) and prior.dim() == 2 else "K")
    check.count("the number of classes", logits.shape[2], 1)
    check.count("the width of features", features.shape[2], 1)
    check.choice("similarity", similarity, SIMILARITIES)
    if not (ranks is None or isinstance(ranks, Ranks)):
        raise TypeError(f"mats_loss: ranks must be a toothops.distributed.Ranks, got {type(ranks).__name__}")
    lengths, prior = check.per_cloud("lengths", lengths), check.promoted(prior)
    weights = [check.number("alpha", alpha), check.number("beta", beta), check.number("gamma", gamma)]
    inputs = (
        check.promoted(logits),
        check.promoted(features),
        check.promoted(prototypes),
        None if pseudo_labels is None else check.indices("pseudo_labels", pseudo_labels, "BN"),
        lengths,
        check.number("threshold", threshold, 0, 1),
        SIMILARITIES.index(similarity),
    )
    if ranks is None or ranks.size == 1:
        return MatsLoss(*_terms(*inputs, prior, weights).unbind())
    counts = logits.new_full(logits.shape[:1], logits.shape[1], dtype=torch.int64) if lengths is None else lengths
    return loss_from_sums(_terms(*inputs, None, weights), counts, prior, weights, ranks)


class _Terms(torch.autograd.Function):
    """The five terms; or without a prior, each cloud's sums, for the ranks to combine."""

    @staticmethod
    def forward(
        ctx: Any,
        logits: Tensor,
        features: Tensor,
        prototypes: Tensor,
        labels: Tensor | None,
        lengths: Tensor | None,
        threshold: float,
        similarity: int,
        prior: Tensor | None,
        weights: list[float],
    ) -> Tensor:
        inputs = (logits, features, torch.nn.functional.normalize(prototypes, dim=1), labels, lengths)
        ctx.options, ctx.shared = (threshold, similarity), features is logits
        sums, cosines = kernels.mats_sums.default(*inputs, *ctx.options)
        if prior is None:
            ctx.save_for_backward(None, cosines, *inputs)
            return sums
        parts, jacobian = kernels.mats_terms.default(sums, lengths, prior, logits.shape[1], *weights)
        ctx.save_for_backward(jacobian, cosines, *inputs)
        return parts.sum(1)

    @staticmethod
    @first_order("mats_loss")
    def backward(ctx: Any, saved: Any, grad: Tensor) -> Any:
        jacobian, *inputs = saved
        grad_sums = grad if jacobian is None else (grad.view(-1, 1, 1) * jacobian).sum(0)
        grad_logits, grad_features = kernels.mats_sums_backward.default(grad_sums, *inputs, *ctx.options, ctx.shared)
        return grad_logits, None if ctx.shared else grad_features, *[None] * 7


_terms = traced_as(
    "mats_loss(Tensor logits, Tensor features, Tensor prototypes, Tensor? labels, Tensor? lengths, "
    "float threshold, int similarity, Tensor? prior, float[] weights) -> Tensor",
    _Terms.apply,
)


@torch.library.register_fake("toothops::mats_sums")
def _(logits: Tensor, *_: Any) -> Any:
    batch, count, classes = logits.shape
    cosines = (batch, count + 32, classes) if logits.device.type == "cpu" else (0,)
    return logits.new_empty((batch, 3 + classes)), logits.new_empty(cosines)


@torch.library.register_fake("toothops::mats_terms")
def _(sums: Tensor, *_: Any) -> Any:
    return sums.new_empty((5, sums.shape[1])), sums.new_empty((5, *sums.shape))


@torch.library.register_fake("toothops::mats_sums_backward")
def _(grad: Tensor, cosines: Tensor, logits: Tensor, features: Tensor, *rest: Any) -> Any:
    *_, shared = rest
    return logits.new_empty(logits.shape), features.new_empty(0 if shared else features.shape)
