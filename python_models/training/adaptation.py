"""Adapting a model to unlabelled scans with MATS. Scans are read with `read_mesh`, which returns no label."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from python_models.mats import MatsAdapter, MatsConfig
from python_models.pipeline.locate import NotAJawError, locate
from python_models.pipeline.model import Model, load_model, save_model
from python_models.pipeline.report import Reporter
from python_models.pipeline.units import check_units
from python_models.semantic import SemanticConfig, jaw_input
from python_models.training.checkpoint import Checkpoint, claim_folder, digest_of
from python_models.training.loop import fit
from python_models.training.scans import PosedScan, pose_scans, sample_batch
from python_models.training.schedule import ADAPT_SCHEDULE, Schedule
from toothops.mesh import ScanError, find_scans, named_jaw, read_mesh
from toothops.mesh.scan import AnyPath


def adapt(
    data: AnyPath | Iterable[AnyPath],
    output: AnyPath,
    model: Model | AnyPath | None = None,
    schedule: Schedule = ADAPT_SCHEDULE,
    mats: MatsConfig | None = None,
    *,
    units: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    reporter: Reporter | None = None,
) -> Model:
    """Adapt a copy of `model` (default: the shipped one) to the scans in `data`, and write it to `output`."""
    mats, reporter = mats or MatsConfig(), reporter or Reporter()
    check_units(units)
    source = model if isinstance(model, Model) else load_model(model)
    paths = find_scans(data)
    claim_folder(Path(output), resume=resume, overwrite=overwrite)
    scans = pose_scans(paths, partial(_place, model=source, units=units), reporter)

    network = copy.deepcopy(source.network)
    adapter = MatsAdapter(network, source.source, mats)
    settings = {"run": "adapt", "method": "mats", **asdict(schedule), **asdict(mats)}
    identity = {
        "scans": digest_of([scan.path for scan in scans]),
        "model": source.digest(),
    }
    checkpoint = Checkpoint(Path(output), settings | identity, resume)
    fit(AdaptationTask(adapter, source.config, scans), schedule, checkpoint, reporter)

    record = settings | {"scans": len(scans), "torch": str(torch.__version__)}
    adapted = replace(source, network=network, provenance=[*source.provenance, record])
    save_model(adapted, output)
    checkpoint.path.unlink()
    return adapted


@dataclass(frozen=True)
class AdaptationTask:
    module: MatsAdapter
    config: SemanticConfig
    scans: Sequence[PosedScan]

    def __len__(self) -> int:
        return len(self.scans)

    def prepare(self, step: int, steps: int) -> None:
        self.module.train()

    def batch(self, scans: np.ndarray, rng: np.random.Generator) -> tuple[torch.Tensor, ...]:
        batch = [self.scans[index] for index in scans]
        clouds = sample_batch([scan.pose.apply(read_mesh(scan.path)) for scan in batch], self.config, rng)
        return torch.stack([cloud.features for cloud in clouds]), jaw_input([scan.jaw for scan in batch])

    def losses(self, features: torch.Tensor, jaws: torch.Tensor) -> dict[str, torch.Tensor]:
        return self.module(features, jaws, groups=jaws.argmax(1))._asdict()

    def remark(self, epoch: int, epochs: int) -> str:
        return ""


def _place(path: Path, model: Model, units: str | None) -> PosedScan:
    try:
        placement = locate(read_mesh(path), model, units)
    except NotAJawError as reason:
        raise ScanError(f"{path}: {reason}") from reason
    if not placement.whole_arch:
        raise ScanError(f"{path}: only part of an arch was found, and the tooth-ratio prior holds for whole ones")
    return PosedScan(path, placement.pose, named_jaw(path) or placement.jaw)
