"""`toothops adapt`."""

from pathlib import Path
from typing import Annotated

import typer

from python_models.cli import options
from python_models.cli.terminal import RESUME_HINT, terminal
from python_models.training.schedule import ADAPT_SCHEDULE, BASELINE_SCHEDULE, Method, Schedule, adapt_schedule

_METHOD = "Only `distill` checks that it helps; the others are for comparison. Only `supervised` reads labels."
_REPORT = "An HTML file outside the model's folder, since it shows scans. Default: OUTPUT-report.html."
_EPOCHS = "Passes over the scans. Default: 10; for distill and supervised up to 60, to make about 600 steps."
_BATCH = "Scans in each step. Default: 1 for distill and supervised, else 2."
_RATE = (
    f"AdamW's peak rate. Default: {ADAPT_SCHEDULE.learning_rate:g} for distill and supervised, "
    f"else {BASELINE_SCHEDULE.learning_rate:g}, and a tenth of that for shot and adami."
)


def adapt(
    data: options.Scans,
    output: options.NewModel,
    model: options.SourceModel = None,
    method: Annotated[Method, typer.Option(help=_METHOD)] = "distill",
    report: Annotated[Path | None, typer.Option(help=_REPORT)] = None,
    epochs: Annotated[int | None, typer.Option(help=_EPOCHS)] = None,
    learning_rate: Annotated[float | None, typer.Option(help=_RATE)] = None,
    batch_size: Annotated[int | None, typer.Option(help=_BATCH)] = None,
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
    from toothops.mesh import find_scans

    with terminal(RESUME_HINT) as reporter:
        usual = adapt_schedule(method, len(find_scans(data)))
        epochs = usual.epochs if epochs is None else epochs
        learning_rate = usual.learning_rate if learning_rate is None else learning_rate
        batch_size = usual.batch_size if batch_size is None else batch_size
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
