import math

import pytest
import torch
from torch.testing import assert_close

from tests.ops.clouds import assert_same_gradients, run_both
from tests.variants import each_variant, sized
from toothops.reference.mats_loss import SIMILARITIES


def inputs(count, classes, width, dtype=torch.float32):
    logits, features = (4 * torch.randn(3, count, size, dtype=dtype) for size in (classes, width))
    prior = torch.rand(3, classes, dtype=dtype).softmax(1)
    prior[:, 0] = 0
    return logits.requires_grad_(), features.requires_grad_(), torch.rand(classes, width, dtype=dtype) ** 8, prior


def check(device, logits, features, *arguments, **options):
    ours, expected = map(torch.stack, run_both("mats_loss", device, logits, features, *arguments, **options))
    assert_close(ours, expected, rtol=1e-4, atol=1e-5)
    assert_same_gradients(ours, expected, [logits, features], tolerance=1e-3)
    return ours


@each_variant("mats")
@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize(("classes", "width", "dtype"), [(33, 70, torch.float32), (3, 2, torch.float64)])
def test_equals_the_reference(device, similarity, classes, width, dtype):
    logits, features, prototypes, prior = inputs(sized(700, 70), classes, width, dtype)
    check(device, logits, features, prototypes, prior, similarity=similarity, alpha=0.7, beta=2, gamma=3)
    check(device, logits, logits, torch.eye(classes), prior[0], similarity=similarity, threshold=0.5)


@each_variant("mats")
@pytest.mark.parametrize("lengths", [[37, 5, 0], [0, 0, 0]])
def test_lengths_and_own_pseudo_labels(device, lengths):
    logits, features, prototypes, prior = inputs(40, 5, 9)
    logits.data[:, 37:] = features.data[:, 37:] = torch.nan
    options = {"lengths": torch.tensor(lengths), "pseudo_labels": torch.randint(-1, 5, (3, 40))}
    assert check(device, logits, features, prototypes, prior, **options).isfinite().all()
    assert check(device, logits, features, prototypes, prior[0], **options).isfinite().all()


@each_variant()
def test_masked_classes_and_extreme_logits_stay_finite(device):
    logits, _, _, prior = inputs(20, 6, 6)
    logits.data[0] *= 1000
    logits.data[..., 4:] = -torch.inf
    assert check(device, logits, logits, torch.eye(6), prior).isfinite().all()


@each_variant()
def test_nan_in_a_counted_point_is_not_hidden(device):
    logits, features, prototypes, prior = inputs(20, 6, 4)
    logits.data[0, 3, 2] = features.data[1, 2, 1] = torch.nan
    ours, _ = run_both("mats_loss", device, logits, features, prototypes, prior)
    assert ours.entropy.isnan()
    assert ours.self_entropy.isnan()


def test_terms_by_hand(device):
    logits = torch.tensor([[[0.75, 0.25]]]).log()
    arguments = logits, torch.tensor([[[3.0, 4.0]]]), torch.eye(2), torch.tensor([0.5, 0.5])
    entropy = -0.75 * math.log(0.75) - 0.25 * math.log(0.25)
    terms = [entropy, math.log(2) - entropy, -0.6 * math.log(0.6) - 0.8 * math.log(0.8), -0.6 * math.log(0.75)]
    total = terms[0] + terms[1] + 0.5 * terms[2] + 0.2 * terms[3]
    for loss in run_both("mats_loss", device, *arguments, similarity="clamp", threshold=0.7):
        assert torch.stack(loss).tolist() == pytest.approx([total, *terms], rel=1e-5)
