"""One adaptation of a model to prepared scans, and the rule that decides whether it is kept."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import torch

from python_models.mats import MatsAdapter, MatsConfig
from python_models.pipeline.model import Model
from python_models.pipeline.report import Reporter
from python_models.semantic import SemanticConfig, build_network
from python_models.training import adapt_task as tasks
from python_models.training.adapt_check import agreements, hold_out
from python_models.training.adapt_scans import ClinicScan
from python_models.training.checkpoint import Checkpoint, History
from python_models.training.loop import fit
from python_models.training.schedule import Method, Schedule
from python_models.training.sharing import BATCH

_TRIAL_SHARE = 0.5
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
class Adaptation:
    """`run` adapts a copy of `source`. With `refine`, methods that have labels also teach it a finer sample."""

    source: Model
    method: Method
    schedule: Schedule
    mats: MatsConfig
    checkpoint: Checkpoint
    reporter: Reporter
    refine: bool = True

    def run(self, scans: Sequence[ClinicScan]) -> Outcome:
        if self.method == "source":
            return Outcome(self.source, f"{_KEPT}, as asked.")
        if self.refine and self._task is tasks.LabelTask:
            candidate = refined(self.source)
        else:
            candidate = replace(self.source, network=copy.deepcopy(self.source.network))
        adapter = MatsAdapter(candidate.network, self.source.source, replace(self.mats, **self._task.settings), BATCH)
        if self.method == "distill":
            return self._checked(candidate, adapter, scans)
        history = self._fit(adapter, candidate.config, scans, self.schedule.epochs)
        candidate.network.requires_grad_(True)
        return Outcome(candidate, f"Adapted with {self.method}. Nothing checks that it helped.", candidate, history)

    def _checked(self, candidate: Model, adapter: MatsAdapter, scans: Sequence[ClinicScan]) -> Outcome:
        """A trial on most scans must help on the others. The run then goes on with all, and must help on them too."""
        if len(scans) < 2:
            return Outcome(self.source, f"{_KEPT}: with one scan, none is left to check the result on.")
        learned, held = hold_out(scans)
        trial_epochs, history = math.ceil(self.schedule.epochs * _TRIAL_SHARE), []
        adapter.register_buffer("trial", trial := torch.zeros(2, device=adapter.priors.device))  # for a resumed run
        if self.checkpoint.saved_stage() == 0:
            self.reporter.note(f"A trial on {len(learned)} scans, to be checked on the other {len(held)}.")
            history = self._fit(adapter, candidate.config, learned, trial_epochs)
            trial.copy_(torch.tensor(agreements([self.source, candidate], held)))
            if not trial[1] > trial[0]:
                verdict = f"{_KEPT}: adapting did not help. {_agreement('held-out', trial.tolist())}"
                return Outcome(self.source, verdict, candidate, history)
        if self.schedule.epochs > trial_epochs:
            self.reporter.note(f"The trial passed. Going on with all {len(scans)} scans.")
            history += self._fit(adapter, candidate.config, scans, self.schedule.epochs - trial_epochs, stage=1)
        before, after = final = agreements([self.source, candidate], scans)
        if not after > before:
            verdict = f"{_KEPT}: adapting did not help. {_agreement('all', final)}"
            return Outcome(self.source, verdict, candidate, history)
        verdict = f"Adapted. {_agreement('held-out', trial.tolist())} {_agreement('all', final)}"
        return Outcome(candidate, verdict, candidate, history)

    def _fit(
        self, adapter: MatsAdapter, config: SemanticConfig, scans: Sequence[ClinicScan], epochs: int, stage: int = 0
    ) -> History:
        schedule = replace(self.schedule, epochs=epochs, seed=(self.schedule.seed + stage * 2**31) % 2**32)
        task = self._task(adapter, config, scans, epochs)
        return fit(task, schedule, replace(self.checkpoint, stage=stage), self.reporter)

    @property
    def _task(self) -> type[tasks.MatsTask]:
        return {
            "distill": tasks.LabelTask,
            "supervised": tasks.LabelTask,
            "mats": tasks.MatsTask,
            "norm": tasks.NormTask,
            "tent": tasks.TentTask,
            "shot": tasks.ShotTask,
            "adami": tasks.AdamiTask,
            "ss-sfda": tasks.SsSfdaTask,
        }[self.method]


def refined(model: Model) -> Model:
    """A copy whose finest level has twice the points, once only. Much of a good network's error lies between them."""
    config = model.config
    if config.preset == "compact" and config.refinement == 1 and config.points <= SemanticConfig.points:
        config = replace(config, points=2 * config.points, max_density=2 * config.max_density, refinement=2)
    network = build_network(config).to(model.device).eval()
    network.load_state_dict(model.network.state_dict())
    return replace(model, network=network, config=config)


def _agreement(which: str, scores: list[float]) -> str:
    before, after = scores
    return (
        f"On {which} scans, the network's tooth IoU with the pipeline's labels went from {before:.1f} to {after:.1f}."
    )
