"""`toothops adapt`."""

from typing import Annotated, Literal

import typer

from python_models.cli import options
from python_models.cli.terminal import RESUME_HINT, terminal
from python_models.training.schedule import ADAPT_SCHEDULE, Schedule


def adapt(
    data: options.Scans,
    output: options.NewModel,
    model: options.SourceModel = None,
    method: Annotated[Literal["mats"], typer.Option(help="The adaptation method.")] = "mats",
    epochs: options.Epochs = ADAPT_SCHEDULE.epochs,
    learning_rate: options.LearningRate = ADAPT_SCHEDULE.learning_rate,
    batch_size: options.BatchSize = ADAPT_SCHEDULE.batch_size,
    seed: options.Seed = 0,
    units: options.Units = None,
    device: options.Device = None,
    mixed_precision: options.MixedPrecision = False,
    cuda_graph: options.CudaGraph = False,
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Adapt a model to a clinic's scans. They need no labels, and any they have are not read."""
    from toothops import models

    with terminal(RESUME_HINT) as reporter:
        models.adapt(
            data,
            output,
            models.load_model(model, device),
            Schedule(epochs, learning_rate, ADAPT_SCHEDULE.weight_decay, batch_size, seed, mixed_precision, cuda_graph),
            units=units,
            resume=resume,
            overwrite=overwrite,
            reporter=reporter,
        )
        reporter.note(f"Wrote the model, adapted with {method.upper()}, to {output}")
