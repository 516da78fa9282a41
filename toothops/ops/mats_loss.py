"""The fused MATS loss."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from toothops.extension import kernels
from toothops.ops.arguments import Arguments
from toothops.reference.mats_loss import SIMILARITIES, Similarity, combine_sums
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
) -> MatsLoss:
    """MATS's adaptation loss for `logits` `(B, N, K)` and `features` `(B, N, D)`; each term is a mean over points.

    `prototypes` `(K, D)` are already separated. A `prior` `(K,)` is compared with the batch's mean prediction, and
    one `(B, K)` with each cloud's. A point's pseudo-label is its most probable class if that reaches `threshold`,
    unless `pseudo_labels` `(B, N)` gives them (-1 skips a point). Prototypes, prior, pseudo-labels and their weights
    are constants. `toothops.reference.mats_loss` has the formulas and the readings of `similarity`.
    """
    check = Arguments("mats_loss")
    check.floats("logits", logits, "BNK")
    check.floats("features", features, "BND")
    check.floats("prototypes", prototypes, "KD")
    check.floats("prior", prior, "BK" if isinstance(prior, Tensor) and prior.dim() == 2 else "K")
    check.count("the number of classes", logits.shape[2], 1)
    check.count("the width of features", features.shape[2], 1)
    check.choice("similarity", similarity, SIMILARITIES)
    weights = (check.number("alpha", alpha), check.number("beta", beta), check.number("gamma", gamma))
    lengths = check.per_cloud("lengths", lengths)
    sums = kernels.mats_sums.default(
        check.promoted(logits),
        check.promoted(features),
        torch.nn.functional.normalize(check.promoted(prototypes.detach()), dim=1),
        None if pseudo_labels is None else check.indices("pseudo_labels", pseudo_labels, "BN"),
        lengths,
        check.number("threshold", threshold, 0, 1),
        SIMILARITIES.index(similarity),
    )
    return combine_sums(sums, logits.shape[1], lengths, prior, *weights)


@torch.library.register_fake("toothops::mats_sums")
def _(logits: Tensor, *_: Any) -> Tensor:
    return logits.new_empty((logits.shape[0], 3 + logits.shape[2]))


@torch.library.register_fake("toothops::mats_sums_backward")
def _(grad: Tensor, logits: Tensor, features: Tensor, *_: Any) -> Any:
    return logits.new_empty(logits.shape), features.new_empty(features.shape)


def _save_inputs(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(*inputs[:5])
    ctx.options = inputs[5:]


@once_differentiable
def _gradient(ctx: Any, grad: Tensor) -> Any:
    return *kernels.mats_sums_backward.default(grad, *ctx.saved_tensors, *ctx.options), None, None, None, None, None


torch.library.register_autograd("toothops::mats_sums", _gradient, setup_context=_save_inputs)
