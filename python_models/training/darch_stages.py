"""DArch's four stages of training. Each learns one part, with the rest frozen."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import ClassVar, Protocol

import numpy as np
import torch
from torch import Tensor, nn

import toothops
from python_models.darch import DArch, DArchConfig, losses
from python_models.darch.arch import ARCH_POINTS, arch_through, bernstein
from python_models.darch.config import Sampling
from python_models.training.darch_examples import Example, make_example
from python_models.training.norms import settle_norms
from python_models.training.schedule import Schedule
from python_models.training.sharing import own_scans, scan_rngs
from toothops import fdi
from toothops.mesh.annotation import MAX_TEETH, Annotation

_EPOCHS_PER_SAMPLE = 3
_PATCHES_PER_SCAN = 6
_CENTROID_ERROR_MM = 0.6


class Annotated(Protocol):
    def load(self) -> Annotation:
        """In the canonical pose."""


class Stage(ABC):
    """A `Task` for `fit`. Its epochs are `share` of those asked for."""

    name: ClassVar[str]
    share: ClassVar[float] = 1.0
    cached_samples: ClassVar[int] = 256

    def __init__(self, darch: DArch, scans: Sequence[Annotated], schedule: Schedule) -> None:
        self.module: nn.Module = darch
        self.darch, self.scans = darch, scans
        self.schedule = replace(schedule, epochs=math.ceil(self.share * schedule.epochs))
        self._round = 0
        self._sample = lru_cache(self.cached_samples)(self._make_sample)
        darch.requires_grad_(False).eval()
        self.learner().requires_grad_(True)

    @abstractmethod
    def learner(self) -> nn.Module: ...

    @abstractmethod
    def targets(self, example: Example, rng: np.random.Generator) -> tuple[Tensor, ...]: ...

    @abstractmethod
    def losses(self, features: Tensor, *targets: Tensor) -> dict[str, Tensor]: ...

    def __len__(self) -> int:
        return len(self.scans)

    def prepare(self, step: int, steps: int) -> None:
        self._round = step * self.schedule.epochs // steps // _EPOCHS_PER_SAMPLE
        self.set_mode(step, steps)

    def set_mode(self, step: int, steps: int) -> None:
        settle_norms(self.learner(), step, steps, self._run_random_batch)

    def batch(self, scans: np.ndarray, rng: np.random.Generator) -> tuple[Tensor, ...]:
        rows = []
        for scan, own in zip(scans, scan_rngs(scans, rng), strict=True):
            example = self._sample(int(scan), self._round).varied(own)
            rows.append((self._filled(example.features), *self.targets(example, own)))
        return tuple(torch.stack(column) for column in zip(*rows, strict=True))

    def remark(self, epoch: int, epochs: int) -> str:
        return f" ({self.name})"

    def _filled(self, values: Tensor) -> Tensor:
        """Repeats a smaller cloud's points, so that every batch has one shape."""
        return values[torch.arange(self.darch.config.points) % len(values)]

    def _make_sample(self, scan: int, round_: int) -> Example:
        stage = [kind.name for kind in STAGES].index(self.name)
        rng = np.random.default_rng([self.schedule.seed, stage, round_, scan])
        return make_example(self.scans[scan].load(), self.darch.config, rng)

    def _run_random_batch(self, rng: np.random.Generator) -> None:
        device = next(self.darch.parameters()).device
        with own_scans(rng.permutation(len(self))[: self.schedule.batch_size]) as scans:
            self.losses(*(tensor.to(device) for tensor in self.batch(scans, rng)))


class VoteStage(Stage):
    """VoteNet as published: the backbone, the votes, and proposals from farthest points."""

    name = "votes"

    def learner(self) -> nn.Module:
        return nn.ModuleList([self.darch.detector.voter, self.darch.detector.heads["fps"]])

    def targets(self, example: Example, rng: np.random.Generator) -> tuple[Tensor, ...]:
        return (torch.cat([example.centroids, torch.full((MAX_TEETH - len(example.centroids), 3), torch.nan)]),)

    def losses(self, features: Tensor, *targets: Tensor) -> dict[str, Tensor]:
        votes, proposals = self.darch.detector(features, self._config("fps"))
        return _totalled(
            offset=losses.offset_loss(votes, *targets), proposals=losses.proposal_loss(proposals, *targets)
        )

    def _config(self, sampling: Sampling) -> DArchConfig:
        return replace(self.darch.config, sampling=sampling, arch="refined", proposals=ARCH_POINTS)


class ArchStage(Stage):
    name = "arch"
    share = 0.5

    def learner(self) -> nn.Module:
        return self.darch.detector.arch

    def targets(self, example: Example, rng: np.random.Generator) -> tuple[Tensor, ...]:
        arch = arch_through(example.centroids)
        return torch.linalg.pinv(bernstein()) @ arch, arch

    def losses(self, features: Tensor, *targets: Tensor) -> dict[str, Tensor]:
        votes = self.darch.detector.voter(features)
        return _totalled(**losses.arch_losses(self.darch.detector.arch(votes.positions, votes.features), *targets))


class ProposalStage(VoteStage):
    """Both proposal heads learn, on the same votes, so that the two ways of sampling compare fairly."""

    name = "proposals"
    share = 0.2

    def learner(self) -> nn.Module:
        return self.darch.detector.heads

    def prepare(self, step: int, steps: int) -> None:
        if step == 0:
            heads = self.darch.detector.heads
            heads["aps"].load_state_dict(heads["fps"].state_dict())
        super().prepare(step, steps)

    def losses(self, features: Tensor, *targets: Tensor) -> dict[str, Tensor]:
        detector = self.darch.detector
        votes = detector.voter(features)
        configs = (self._config("aps"), self._config("fps"))
        return _totalled(**{c.sampling: losses.proposal_loss(detector.propose(votes, c), *targets) for c in configs})


class MaskStage(Stage):
    """Patches are cropped around the teeth that have masks, and around no other. Each scan needs one."""

    name = "masks"

    def learner(self) -> nn.Module:
        return self.darch.segmentor

    def targets(self, example: Example, rng: np.random.Generator) -> tuple[Tensor, ...]:
        masked = np.flatnonzero(example.ids.numpy())
        # If augmentation has cut away every mask, the patches have id 0 and count as nothing.
        chosen = np.resize(rng.permutation(masked) if len(masked) else [0], _PATCHES_PER_SCAN)
        errors = torch.from_numpy(rng.normal(0, _CENTROID_ERROR_MM, (_PATCHES_PER_SCAN, 3))).float()
        length = torch.tensor(len(example.teeth))
        return example.centroids[chosen] + errors, length, example.ids[chosen], self._filled(example.teeth).float()

    def losses(self, features: Tensor, *targets: Tensor) -> dict[str, Tensor]:
        centroids, lengths, ids, teeth = targets
        patches = self.darch.segmentor(features, self.darch.detector.voter(features), centroids, lengths)
        truth, ids = toothops.gather(teeth[..., None], patches.points)[..., 0], ids[..., None]
        return {"total": losses.mask_loss(patches.logits, truth == ids, (truth != fdi.UNKNOWN) & (ids > 0))}


STAGES: tuple[type[Stage], ...] = (VoteStage, ArchStage, ProposalStage, MaskStage)


def _totalled(**terms: Tensor) -> dict[str, Tensor]:
    return {"total": torch.stack(list(terms.values())).sum(), **terms}
