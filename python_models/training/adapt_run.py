"""One adaptation of a model to prepared scans, and the rule that decides whether it is kept."""

import copy
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace

import torch

from python_models.mats import MatsAdapter, MatsConfig
from python_models.pipeline.model import Model
from python_models.pipeline.report import Reporter
from python_models.semantic import FaceLevel
from python_models.training import adapt_task as tasks
from python_models.training.adapt_check import agreements, hold_out, pipeline_agreements
from python_models.training.adapt_labels import LabelTask
from python_models.training.adapt_scans import ClinicScan
from python_models.training.adapt_segmentor import SegmentorStage
from python_models.training.checkpoint import Checkpoint, History
from python_models.training.loop import fit
from python_models.training.schedule import Method, Schedule
from python_models.training.sharing import BATCH

_NOISE = 1.0  # points of tooth IoU, on a few scans
_KEPT = "Kept the source model's weights"


@dataclass(frozen=True)
class Outcome:
    """`model` is the one to use. `candidate` is what was learned, used or not, and `history` its losses by epoch."""

    model: Model
    verdict: str
    candidate: Model | None = None
    history: History = field(default_factory=list)

    @property
    def kept_source(self) -> bool:
        return self.model is not self.candidate


@dataclass(frozen=True)
class _Course:
    """What the default's stages have found so far. `helps` turns false at the first check that fails."""

    helps: bool = True
    network_learns: bool = True
    findings: str = ""
    history: History = field(default_factory=list)

    def after(self, which: str, scores: Sequence[float], history: History) -> "_Course":
        finding = f" On {which} scans, the network's tooth IoU with the pipeline's labels {_change(scores)}."
        return _Course(scores[1] > scores[0], self.network_learns, self.findings + finding, self.history + history)


@dataclass(frozen=True)
class Adaptation:
    """`run` adapts a copy of `source`."""

    source: Model
    method: Method
    schedule: Schedule
    mats: MatsConfig
    checkpoint: Checkpoint
    reporter: Reporter

    def run(self, scans: Sequence[ClinicScan]) -> Outcome:
        if self.method == "source":
            return Outcome(self.source, f"{_KEPT}, as asked.")
        candidate = self._candidate()
        outcome = self._checked(candidate, scans) if self.method == "distill" else self._unchecked(candidate, scans)
        for module in candidate.modules():
            module.requires_grad_(True)
        return outcome

    def _candidate(self) -> Model:
        """Only labels can teach a face level. The other methods change the network under it, and so drop it."""
        network, face_level = copy.deepcopy(self.source.network), None
        if self._task is LabelTask:
            torch.manual_seed(self.schedule.seed)
            face_level = copy.deepcopy(self.source.face_level) or FaceLevel(network.classifier.in_features)
            face_level.to(self.source.device)
        # Training on named, well-posed scans makes the network worse at telling the jaw.
        locator, darch = copy.deepcopy((self.source.locator or self.source.network, self.source.darch))
        return replace(self.source, network=network, face_level=face_level, locator=locator, darch=darch)

    def _unchecked(self, candidate: Model, scans: Sequence[ClinicScan]) -> Outcome:
        history = self._fit(candidate, scans, self.schedule.epochs, self.checkpoint)
        return Outcome(candidate, f"Adapted with {self.method}. Nothing checks that it helped.", candidate, history)

    def _checked(self, candidate: Model, scans: Sequence[ClinicScan]) -> Outcome:
        if len(scans) < 2:
            return Outcome(self.source, f"{_KEPT}: with one scan, none is left to check the result on.")
        saved, stages = self.checkpoint.as_saved(), (self._trial, self._finish, self._tune_segmentor)
        course = _Course(**saved.earlier)
        for stage in range(saved.stage, len(stages)):
            course = stages[stage](candidate, scans, course, replace(saved, stage=stage, earlier=asdict(course)))
            if not course.helps:
                verdict = f"{_KEPT}: adapting did not help.{course.findings}"
                return Outcome(self.source, verdict, candidate, course.history)
        return Outcome(candidate, f"Adapted.{course.findings}", candidate, course.history)

    def _trial(self, candidate: Model, scans: Sequence[ClinicScan], course: _Course, checkpoint: Checkpoint) -> _Course:
        """Learning from most scans must help on the others."""
        learned, held = hold_out(scans)
        self.reporter.note(f"A trial on {len(learned)} scans, to be checked on the other {len(held)}.")
        history = self._fit(candidate, learned, math.ceil(self.schedule.epochs / 2), checkpoint)
        # Better borders could hide harm to the levels below, on which `full` depends. So those are judged alone first.
        before, after = agreements([replace(model, face_level=None) for model in (self.source, candidate)], held)
        if not after > before - _NOISE:
            candidate.network.load_state_dict(self.source.network.state_dict())
            course = _Course(network_learns=False, findings=" Of the network, only the face level learned.")
        return course.after("held-out", agreements([self.source, candidate], held), history)

    def _finish(
        self, candidate: Model, scans: Sequence[ClinicScan], course: _Course, checkpoint: Checkpoint
    ) -> _Course:
        self.reporter.note(f"The trial passed. Going on with all {len(scans)} scans.")
        candidate.network.requires_grad_(course.network_learns)
        history = self._fit(candidate, scans, max(self.schedule.epochs // 2, 1), checkpoint)
        return course.after("all", agreements([self.source, candidate], scans), history)

    def _tune_segmentor(
        self, candidate: Model, scans: Sequence[ClinicScan], course: _Course, checkpoint: Checkpoint
    ) -> _Course:
        if candidate.darch is None:
            return course
        self.reporter.note("Teaching DArch's segmentor.")
        stage = SegmentorStage(candidate, scans, self.schedule)
        fit(stage, stage.schedule, checkpoint, self.reporter)
        before, after = scores = pipeline_agreements([self.source, candidate], scans)
        finding = f" With DArch's segmentor taught too, that of `full` {_change(scores)}."
        if not after > before:
            candidate.darch.load_state_dict(self.source.required_darch().state_dict())
            finding += " So the source's segmentor was kept."
        return replace(course, findings=course.findings + finding)

    def _fit(self, candidate: Model, scans: Sequence[ClinicScan], epochs: int, checkpoint: Checkpoint) -> History:
        adapter = MatsAdapter(candidate.network, self.source.source, replace(self.mats, **self._task.settings), BATCH)
        adapter.add_module("face_level", candidate.face_level)
        schedule = replace(self.schedule, epochs=epochs, seed=(self.schedule.seed + checkpoint.stage * 2**31) % 2**32)
        return fit(self._task(adapter, candidate.config, scans, epochs), schedule, checkpoint, self.reporter)

    @property
    def _task(self) -> type[tasks.MatsTask]:
        return {
            "distill": LabelTask,
            "supervised": LabelTask,
            "mats": tasks.MatsTask,
            "norm": tasks.NormTask,
            "tent": tasks.TentTask,
            "shot": tasks.ShotTask,
            "adami": tasks.AdamiTask,
            "ss-sfda": tasks.SsSfdaTask,
        }[self.method]


def _change(scores: Sequence[float]) -> str:
    before, after = scores
    return f"went from {before:.1f} to {after:.1f}"
