"""`toothops adapt`."""

from pathlib import Path
from typing import Annotated

import typer

from python_models.cli import options
from python_models.cli.terminal import RESUME_HINT, terminal
from python_models.training.schedule import ADAPT_SCHEDULE, BASELINE_SCHEDULE, Method, Schedule, adapt_schedule

_METHOD = "Only `distill` checks that it helps; the others are for comparison. Only `supervised` reads labels."
_REPORT = "An HTML file outside the model's folder, since it shows scans. Default: OUTPUT-report.html."


def _by_method(text: str, field: str) -> str:
    usual, other = (getattr(schedule, field) for schedule in (ADAPT_SCHEDULE, BASELINE_SCHEDULE))
    return f"{text} Default: {usual:g} for distill and supervised, else {other:g}."


def adapt(
    data: options.Scans,
    output: options.NewModel,
    model: options.SourceModel = None,
    method: Annotated[Method, typer.Option(help=_METHOD)] = "distill",
    report: Annotated[Path | None, typer.Option(help=_REPORT)] = None,
    epochs: Annotated[int | None, typer.Option(help=_by_method("Passes over the scans.", "epochs"))] = None,
    learning_rate: Annotated[float | None, typer.Option(help=_by_method("AdamW's peak rate.", "learning_rate"))] = None,
    batch_size: options.BatchSize = ADAPT_SCHEDULE.batch_size,
    seed: options.Seed = 0,
    units: options.Units = None,
    device: options.Device = None,
    mixed_precision: options.MixedPrecision = False,
    cuda_graph: options.CudaGraph = False,
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Adapt a model to a clinic's scans, which need no labels. If that does not help, the weights stay as they are."""
    from toothops import models

    usual = adapt_schedule(method)
    epochs = usual.epochs if epochs is None else epochs
    learning_rate = usual.learning_rate if learning_rate is None else learning_rate
    with terminal(RESUME_HINT) as reporter:
        models.adapt(
            data,
            output,
            models.load_model(model, device),
            Schedule(epochs, learning_rate, usual.weight_decay, batch_size, seed, mixed_precision, cuda_graph),
            method=method,
            report=report,
            units=units,
            resume=resume,
            overwrite=overwrite,
            reporter=reporter,
        )
        reporter.note(f"Wrote the model to {output}")
