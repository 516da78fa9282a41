"""Training the semantic network on labelled scans."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from python_models.mats import SourceStatistics, measure_source
from python_models.pipeline.clouds import Region
from python_models.pipeline.model import Model, choose_device, save_model
from python_models.pipeline.pose import estimate_pose
from python_models.pipeline.predict import face_probabilities, jaw_labels
from python_models.pipeline.report import Reporter
from python_models.pipeline.units import MILLIMETRES, check_units, plausible_units
from python_models.semantic import SemanticConfig, SemanticNetwork, build_network, jaw_input
from python_models.training.augment import LabelledJaw, augment
from python_models.training.checkpoint import Checkpoint, claim_folder, digest_of
from python_models.training.loop import fit
from python_models.training.losses import segmentation_losses
from python_models.training.norms import settle_norms
from python_models.training.processes import for_all_processes, spread
from python_models.training.scans import (
    PosedScan,
    check_validation_share,
    labelled_batch,
    pose_scans,
    sample_batch,
    split_by_patient,
)
from python_models.training.schedule import SOURCE_SCHEDULE, Schedule
from python_models.training.sharing import own_scans, scan_rngs
from toothops import fdi
from toothops.mesh import ScanError, find_scans, read_labelled
from toothops.mesh.scan import AnyPath
from toothops.metrics import tooth_iou

_PARTIAL_CHANCE = 0.15
_UNNAMED_JAW_CHANCE = 0.5
_VALIDATIONS = 10


def train_semantic(
    data: AnyPath | Iterable[AnyPath],
    output: AnyPath,
    config: SemanticConfig | None = None,
    schedule: Schedule = SOURCE_SCHEDULE,
    *,
    start: Model | None = None,
    validation_share: float = 0.1,
    units: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str | None = None,
    reporter: Reporter | None = None,
) -> Model:
    """Train on the labelled scans in `data` and write the last weights, with MATS's statistics, to `output`.

    With `start`, training goes on from a copy of that model's weights.
    """
    config, reporter, target = config or SemanticConfig(), reporter or Reporter(), choose_device(device)
    schedule = for_all_processes(schedule)
    check_units(units)
    check_validation_share(validation_share)
    if start and start.config.preset != config.preset:
        raise ValueError(f"the model to start from has the preset {start.config.preset}, not {config.preset}")
    paths = find_scans(data)
    claim_folder(Path(output), resume=resume, overwrite=overwrite)
    scans = list(pose_scans(paths, partial(_place, units=units or "mm"), reporter))
    training, validation = split_by_patient(scans, validation_share, schedule.seed)
    reporter.note(f"{len(training)} scans to train on, {len(validation)} of other patients to validate on.")

    torch.manual_seed(schedule.seed)
    task = SourceTask(build_network(config).to(target), config, training, validation, schedule.batch_size)
    if start:
        task.module.load_state_dict(start.network.state_dict())
    settings = {"run": "train semantic", **asdict(schedule), "validation_share": validation_share}
    identity = {"scans": digest_of([scan.path for scan in scans]), "model": start and start.digest(), **asdict(config)}
    checkpoint = Checkpoint(Path(output), settings | identity, resume)
    fit(task, schedule, checkpoint, reporter)

    counts = {"training_scans": len(training), "validation_scans": len(validation)}
    record = settings | counts | {"validation_tooth_iou": task.validate(), "torch": str(torch.__version__)}
    provenance, darch = (start.provenance, start.darch) if start else ([], None)
    model = Model(task.module, config, task.statistics(reporter), [*provenance, record], darch and darch.to(target))
    checkpoint.finish(lambda: save_model(model, output))
    return model


@dataclass(frozen=True)
class SourceTask:
    module: SemanticNetwork
    config: SemanticConfig
    training: Sequence[PosedScan]
    validation: Sequence[PosedScan]
    batch_size: int

    def __len__(self) -> int:
        return len(self.training)

    def prepare(self, step: int, steps: int) -> None:
        settle_norms(self.module, step, steps, self._run_random_batch)

    def batch(self, scans: np.ndarray, rng: np.random.Generator) -> tuple[torch.Tensor, ...]:
        cut = rng.random() < _PARTIAL_CHANCE
        batch, rngs = [self.training[index] for index in scans], scan_rngs(scans, rng)
        jaws = [augment(_load(scan), own, partial=cut) for scan, own in zip(batch, rngs, strict=True)]
        names = [
            None if own.random() < _UNNAMED_JAW_CHANCE else scan.jaw for scan, own in zip(batch, rngs, strict=True)
        ]
        return self._tensors(jaws, names, rngs)

    def losses(self, features: torch.Tensor, jaws: torch.Tensor, classes: torch.Tensor) -> dict[str, torch.Tensor]:
        return segmentation_losses(self.module(features, jaws).logits, classes)

    def remark(self, epoch: int, epochs: int) -> str:
        due = epoch % max(epochs // _VALIDATIONS, 1) == 0 or epoch == epochs
        return f"; validation tooth IoU {self.validate()}" if due and self.validation else ""

    def validate(self) -> float | None:
        """The mean tooth IoU of the network's own labels on the validation scans, in percent."""
        self.module.eval()
        scores = list(spread(self._score, self.validation))
        return round(100 * float(np.mean(scores)), 1) if scores else None

    @torch.no_grad()
    def statistics(self, reporter: Reporter) -> SourceStatistics:
        def clouds() -> Iterator[tuple[torch.Tensor, torch.Tensor, torch.Tensor, int]]:
            for done, scan in enumerate(self.training, 1):
                *inputs, classes = self._tensors([_load(scan)], [scan.jaw], [np.random.default_rng(done)])
                features, logits = self.module.run(*inputs)
                yield features[0], logits[0], classes[0], fdi.JAWS.index(scan.jaw)
                reporter.progress("Measuring prototypes", done, len(self))

        self.module.eval()
        return measure_source(clouds(), len(fdi.JAWS))

    def _score(self, scan: PosedScan) -> float:
        jaw = _load(scan)
        predicted = face_probabilities(self.module, self.config, jaw.mesh, scan.jaw).argmax(1)
        return tooth_iou(jaw_labels(scan.jaw)[predicted.numpy()], jaw.labels)

    def _tensors(
        self, jaws: Sequence[LabelledJaw], names: Sequence[fdi.Jaw | None], rngs: Sequence[np.random.Generator]
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Features of fresh samples, the jaw input, and the true classes."""
        features, classes = labelled_batch(jaws, sample_batch([Region(jaw.mesh, self.config) for jaw in jaws], rngs))
        return features, jaw_input(names), classes

    def _run_random_batch(self, rng: np.random.Generator) -> None:
        with own_scans(rng.permutation(len(self))[: self.batch_size]) as scans:
            self.module.run(*self.batch(scans, rng)[:2])


def _load(scan: PosedScan) -> LabelledJaw:
    labelled = read_labelled(scan.path)
    return LabelledJaw(scan.pose.apply(labelled.mesh), labelled.face_labels)


def _place(path: Path, units: str) -> PosedScan:
    """Pose a scan by its shape, as at inference, and refuse it if its labels contradict that pose."""
    scan = read_labelled(path)
    if plausible_units(scan.mesh, units) is None:
        raise ScanError(f"{path}: not the size of a jaw in {units}; name its units with --units")
    classes = fdi.to_class(scan.face_labels)
    if not (classes > 0).any():
        raise ScanError(f"{path}: no permanent tooth is labelled")
    pose = estimate_pose(scan.mesh, MILLIMETRES[units])
    if pose is None:
        raise ScanError(f"{path}: nothing on it is shaped like crowns")
    on_positive_side = pose.apply(scan.mesh).face_centres()[classes > 0, 0] > 0
    if np.mean(on_positive_side == ((classes[classes > 0] - 1) // 8 % 2 == 0)) < 0.8:
        raise ScanError(
            f"{path}: its left and right teeth are not on those sides; training needs whole, unmirrored arches"
        )
    return PosedScan(path, pose, scan.jaw)
