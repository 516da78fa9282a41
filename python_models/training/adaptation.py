"""Adapting a model to a clinic's unlabelled scans: from files to a model folder and a report."""

from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import get_args

import torch

from python_models.mats import MatsConfig
from python_models.pipeline.model import Model, load_model, save_model
from python_models.pipeline.report import Reporter
from python_models.pipeline.units import check_units
from python_models.training.adapt_report import claim_report, write_report
from python_models.training.adapt_run import Adaptation
from python_models.training.adapt_scans import ScanPreparer
from python_models.training.checkpoint import Checkpoint, claim_folder, digest_of
from python_models.training.processes import for_all_processes, on_first
from python_models.training.schedule import Method, Schedule, adapt_schedule
from toothops.mesh import find_scans
from toothops.mesh.scan import AnyPath


def adapt(
    data: AnyPath | Iterable[AnyPath],
    output: AnyPath,
    model: Model | AnyPath | None = None,
    schedule: Schedule | None = None,
    mats: MatsConfig | None = None,
    *,
    method: Method = "distill",
    report: AnyPath | None = None,
    units: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    reporter: Reporter | None = None,
) -> Model:
    """Adapt a copy of `model` (default: the shipped one) to the scans in `data`, and write it to `output`.

    The default method keeps the source's weights unless it finds that adapting helps; the last entry of the model's
    `provenance` has `kept_source`. No method but "supervised" reads a label. `report` is an HTML file, by default
    `OUTPUT-report.html` beside the folder.
    """
    if method not in get_args(Method):
        raise ValueError(f"method must be one of {', '.join(get_args(Method))}, got {method!r}")
    mats, reporter = mats or MatsConfig(), reporter or Reporter()
    check_units(units)
    source = model if isinstance(model, Model) else load_model(model)
    paths, folder = find_scans(data), Path(output)
    schedule = for_all_processes(schedule or adapt_schedule(method, len(paths)))
    claim_folder(folder, resume=resume, overwrite=overwrite)
    page = on_first(lambda: claim_report(report, folder, replace=resume or overwrite))

    with TemporaryFile() as labels:  # It has no name, so even a killed run leaves no labels behind.
        scans = ScanPreparer(source, method, labels, units).prepare(paths, reporter)
        settings = {"run": "adapt", "method": method, **asdict(schedule), **asdict(mats)}
        identity = {"scans": digest_of([scan.path for scan in scans]), "model": source.digest()}
        checkpoint = Checkpoint(folder, settings | identity, resume)
        outcome = Adaptation(source, method, schedule, mats, checkpoint, reporter).run(scans)

    record = settings | {"scans": len(scans), "kept_source": outcome.kept_source, "torch": str(torch.__version__)}
    adapted = replace(outcome.model, provenance=[*source.provenance, record])

    def write() -> None:
        write_report(page, source, outcome, scans, reporter)
        save_model(adapted, folder)

    checkpoint.finish(write)
    reporter.note(outcome.verdict)
    reporter.note(f"Wrote the report, which names and shows scans, to {page}")
    return adapted
