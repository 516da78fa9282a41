"""`toothops train`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from python_models.cli import options
from python_models.cli.terminal import RESUME_HINT, terminal
from python_models.training.schedule import SOURCE_SCHEDULE, Schedule


def train_semantic(
    data: options.Scans,
    output: options.NewModel,
    preset: Annotated[Literal["compact", "paper"], typer.Option(help="`paper` is a job for a GPU.")] = "compact",
    model: Annotated[Path | None, typer.Option(help="A model folder to fine-tune. Default: random weights.")] = None,
    epochs: options.Epochs = SOURCE_SCHEDULE.epochs,
    learning_rate: options.LearningRate = SOURCE_SCHEDULE.learning_rate,
    batch_size: options.BatchSize = SOURCE_SCHEDULE.batch_size,
    points: Annotated[int, typer.Option(help="Points sampled from each scan.")] = 10_000,
    validation: Annotated[float, typer.Option(help="Share of the patients held back for validation.")] = 0.1,
    seed: options.Seed = 0,
    units: options.Units = None,
    device: options.Device = None,
    mixed_precision: options.MixedPrecision = False,
    cuda_graph: options.CudaGraph = False,
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Train the 33-class network, and store the prototypes and priors that `adapt` needs."""
    from toothops import models

    with terminal(RESUME_HINT) as reporter:
        models.train_semantic(
            data,
            output,
            models.SemanticConfig(preset, points),
            Schedule(
                epochs, learning_rate, SOURCE_SCHEDULE.weight_decay, batch_size, seed, mixed_precision, cuda_graph
            ),
            start=models.load_model(model, "cpu") if model else None,
            validation_share=validation,
            units=units,
            resume=resume,
            overwrite=overwrite,
            device=device,
            reporter=reporter,
        )
        reporter.note(f"Wrote the model to {output}")
