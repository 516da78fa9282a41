"""Training DArch on scans with full labels or weak annotations."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Literal, get_args

import torch

from python_models.darch import DArch, DArchConfig
from python_models.pipeline.clouds import Region
from python_models.pipeline.instances import Survey
from python_models.pipeline.model import Model, load_model, save_model
from python_models.pipeline.report import Reporter
from python_models.pipeline.units import check_units
from python_models.training.checkpoint import Checkpoint, claim_folder, digest_of
from python_models.training.darch_examples import AnnotatedScan, place
from python_models.training.darch_stages import STAGES, MaskStage
from python_models.training.loop import fit
from python_models.training.processes import for_all_processes
from python_models.training.scans import check_validation_share, pose_scans, split_by_patient
from python_models.training.schedule import DARCH_SCHEDULE, Schedule
from toothops import metrics
from toothops.mesh import find_scans
from toothops.mesh.annotation import annotation_file
from toothops.mesh.scan import AnyPath

Keep = Literal["nothing", "detector", "all"]


def train_darch(
    data: AnyPath | Iterable[AnyPath],
    output: AnyPath,
    config: DArchConfig | None = None,
    schedule: Schedule = DARCH_SCHEDULE,
    *,
    model: Model | AnyPath | None = None,
    keep: Keep = "nothing",
    mask_share: float = 1.0,
    validation_share: float = 0.1,
    units: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    reporter: Reporter | None = None,
) -> Model:
    """Train DArch on `data`, and write it to `output` with the semantic network of `model` (default: shipped).

    `keep` is what is taken of that model's own DArch: "detector" trains only a new segmentor, and "all" fine-tunes.
    With a `mask_share` below 1, the other masks are dropped as each scan is read.
    """
    config, reporter = config or DArchConfig(), reporter or Reporter()
    schedule = for_all_processes(schedule)
    check_units(units)
    check_validation_share(validation_share)
    if not 0 < mask_share <= 1:
        raise ValueError(f"the share of masks must be above 0 and at most 1, got {mask_share}")
    base = model if isinstance(model, Model) else load_model(model)
    torch.manual_seed(schedule.seed)
    darch = _initial(config, base, keep).to(base.device)
    paths = find_scans(data)
    claim_folder(Path(output), resume=resume, overwrite=overwrite)
    placing = partial(place, units=units or "mm", mask_share=mask_share, seed=schedule.seed)
    scans = list(pose_scans(paths, placing, reporter))
    training, validation = split_by_patient(scans, validation_share, schedule.seed)
    masks = sum(scan.mask_count for scan in training)
    if masks == 0:
        raise ValueError("no tooth of the training scans has a mask, so the segmentor has nothing to learn from")
    reporter.note(
        f"{len(training)} scans with {masks} masks to train on, {len(validation)} of other patients to check."
    )

    shares = {"mask_share": mask_share, "validation_share": validation_share}
    settings = {"run": "train darch", **asdict(schedule), "keep": keep, **shares}
    files = [file for scan in scans for file in (scan.path, annotation_file(scan.path)) if file]
    identity = {"scans": digest_of(files), "model": base.digest(), **asdict(config)}
    checkpoint = Checkpoint(Path(output), settings | identity, resume)
    first = max(checkpoint.as_saved().stage, STAGES.index(MaskStage) if keep == "detector" else 0)
    for index in range(first, len(STAGES)):
        usable = [scan for scan in training if scan.mask_count or STAGES[index] is not MaskStage]
        stage = STAGES[index](darch, usable, schedule)
        fit(stage, stage.schedule, replace(checkpoint, stage=index), reporter)
    darch.requires_grad_(True)

    scores = _validate(darch, validation)
    if scores:
        reporter.note(", ".join(f"{name.replace('_', ' ')} {value}" for name, value in scores.items()).capitalize())
    counts = {"training_scans": len(training), "training_masks": masks, "validation_scans": len(validation)}
    record = settings | counts | scores | {"torch": str(torch.__version__)}
    earlier = [run for run in base.provenance if keep != "nothing" or run.get("run") != settings["run"]]
    trained = replace(base, darch=darch, provenance=[*earlier, record])
    checkpoint.finish(lambda: save_model(trained, output))
    return trained


def _initial(config: DArchConfig, base: Model, keep: Keep) -> DArch:
    if keep not in get_args(Keep):
        raise ValueError(f"keep must be one of {', '.join(get_args(Keep))}, got {keep!r}")
    darch = DArch(config)
    if keep != "nothing":
        if base.darch is None or base.darch.config.preset != config.preset:
            raise ValueError(f"the model to start from has no DArch of the preset {config.preset}")
        part = "" if keep == "all" else "detector"
        darch.get_submodule(part).load_state_dict(base.darch.get_submodule(part).state_dict())
    return darch


def _validate(darch: DArch, scans: Sequence[AnnotatedScan]) -> dict[str, float]:
    """In percent. The IoU is over the masks that the annotations have, each against the best predicted one."""
    precisions, recalls, ious = [], [], []
    for scan in scans:
        annotation = scan.load()
        survey = Survey.of(darch, Region(annotation.mesh, darch.config))
        found = metrics.centroid_scores(survey.centroids.numpy(), annotation.centroids)
        precisions.append(found.precision)
        recalls.append(found.recall)
        truth = torch.from_numpy(annotation.face_teeth)[survey.cloud.faces]
        masks = survey.instances() > 0.5
        for tooth in truth[truth > 0].unique():
            overlaps = (masks & (truth == tooth)).sum(1) / (masks | (truth == tooth)).sum(1)
            ious.append(max(overlaps.tolist(), default=0.0))
    named = {"validation_precision": precisions, "validation_recall": recalls, "validation_mask_iou": ious}
    return {name: round(100 * fmean(values), 1) for name, values in named.items() if values}
