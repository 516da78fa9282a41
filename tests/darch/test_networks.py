from dataclasses import replace

import numpy as np
import pytest
import torch

from python_models.darch import DArch, DArchConfig, Proposals, Votes
from python_models.darch.arch import arch_through, bernstein, resampled
from python_models.darch.detector import sample_along_arch
from python_models.training.darch_examples import make_example, place
from python_models.training.darch_stages import STAGES, MaskStage
from python_models.training.norms import settle_norms
from python_models.training.schedule import DARCH_SCHEDULE
from python_models.training.step import TrainingStep
from tests.jaws import write_jaws
from toothops.metrics import centroid_scores


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    return [place(path, "mm", 1.0, 0) for path in write_jaws(tmp_path_factory.mktemp("jaws"))]


def small_batch(stage, count, patches):
    batch = list(stage.batch(np.arange(count), np.random.default_rng(0)))
    if isinstance(stage, MaskStage):
        batch[1], batch[3] = batch[1][:, :patches], batch[3][:, :patches]
    return batch


@pytest.mark.parametrize("preset", ["compact", "paper"])
def test_each_parameter_learns_in_some_stage_and_rests_in_the_others(scans, preset):
    darch, reached = DArch(DArchConfig(preset, points=2048)), set()
    for kind in STAGES:
        stage = kind(darch, scans, DARCH_SCHEDULE)
        stage.prepare(0, 100)
        darch.zero_grad()
        stage.losses(*small_batch(stage, 1, 2))["total"].backward()
        moved = {parameter for parameter in darch.parameters() if parameter.grad is not None and parameter.grad.any()}
        assert moved == set(stage.learner().parameters())
        reached |= moved
    assert reached == set(darch.parameters())


@pytest.mark.slow
def test_the_paper_preset_overfits_two_scans(scans):
    darch = DArch(DArchConfig("paper", points=4096))
    examples = [make_example(scan.load(), darch.config, np.random.default_rng(0)) for scan in scans]
    features = torch.stack([example.features for example in examples])
    for kind, steps in zip(STAGES, (160, 80, 40, 80), strict=True):
        stage, rng = kind(darch, scans, DARCH_SCHEDULE), np.random.default_rng(0)
        targets = [torch.stack(column) for column in zip(*(stage.targets(each, rng) for each in examples), strict=True)]
        if kind is MaskStage:
            targets[0], targets[2] = targets[0][:, :2], targets[2][:, :2]
        take_step = TrainingStep(darch, stage.losses, 0.0)
        stage.learner().train()
        for step in range(steps):
            take_step(DARCH_SCHEDULE.rate(step, steps), features, *targets)
        # No step follows: on one memorised batch, the first with frozen norms throws the segmentor far off.
        settle_norms(stage.learner(), 0, 1, lambda _, s=stage, t=targets: s.losses(features, *t))

    votes, proposals = darch.eval().detector(features, darch.config)
    patches = darch.segmentor(features, votes, targets[0])
    for row, example in enumerate(examples):
        found = centroid_scores(proposals.centroids[row, proposals.kept()[row]].numpy(), example.centroids.numpy())
        assert min(found.precision, found.recall) > 0.85
        truth, mask = example.teeth[patches.points[row]] == targets[2][row, :, None], patches.logits[row] > 0
        assert (truth & mask).sum() / (truth | mask).sum() > 0.85


def test_the_arch_runs_evenly_through_the_centroids():
    arch = arch_through(torch.tensor([[0.0, 0, 0], [10, 0, 0], [10, 21, 0]]))
    torch.testing.assert_close(arch[[0, 10, 31]], torch.tensor([[0.0, 0, 0], [10, 0, 0], [10, 21, 0]]))
    torch.testing.assert_close(arch.diff(dim=0).norm(dim=1), torch.ones(31))
    torch.testing.assert_close(resampled(arch[None], 2)[0], arch[[0, -1]])
    torch.testing.assert_close(arch_through(torch.ones(1, 3)), torch.ones(32, 3))
    torch.testing.assert_close(bernstein().sum(1), torch.ones(32))


def test_sampling_prefers_votes_near_the_arch_that_were_cast_from_nearby():
    positions = torch.tensor([[[0.0, 0, 0], [1, 0, 0], [2, 0, 0], [30, 0, 0]]])
    seeds = positions + torch.tensor([[0, 0, 9.0], [0, 0, 1], [0, 0, 1], [0, 0, 0]])
    picked = sample_along_arch(Votes(seeds, seeds, positions, seeds), torch.tensor([[[0.0, 0, 0], [2, 0, 0]]]))
    assert picked.tolist() == [[1, 2]]


def test_only_the_best_confident_proposal_of_a_tooth_is_kept():
    centroids = torch.tensor([[[0.0, 0, 0], [1, 0, 0], [5, 0, 0], [20, 0, 0]]])
    assert Proposals(centroids, centroids, torch.tensor([[1.0, 2, 1, -1]])).kept().tolist() == [
        [False, True, True, False]
    ]


def test_padding_is_never_cropped_into_a_patch():
    darch, features = DArch().eval(), torch.randn(1, 3000, 15)
    features[:, 2100:, :3] = 0
    patches = darch.segmentor(features, darch.detector.voter(features), torch.zeros(1, 1, 3), torch.tensor([2100]))
    assert patches.points.unique().numel() == 2048 and patches.points.max() < 2100


@pytest.mark.parametrize("setting", [{"preset": "huge"}, {"points": 100}, {"sampling": "knn"}, {"proposals": 0}])
def test_a_bad_configuration_is_refused(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        replace(DArchConfig(), **setting)


def test_inference_has_no_step_that_depends_on_a_value():
    """With meta tensors no value exists, so nothing here could wait for a device."""
    darch = DArch().eval().to("meta")
    features = torch.empty(1, 4096, 15, device="meta")
    votes, proposals = darch.detector(features, darch.config)
    assert proposals.kept().shape == (1, darch.config.proposals)
    assert darch.segmentor(features, votes, proposals.centroids).masks(4096).shape == (1, darch.config.proposals, 4096)
