"""`toothops train`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from python_models.cli import options
from python_models.cli.terminal import RESUME_HINT, terminal
from python_models.training.schedule import DARCH_SCHEDULE, SOURCE_SCHEDULE, Schedule

Preset = Annotated[Literal["compact", "paper"], typer.Option(help="`paper` is a job for a GPU.")]
Points = Annotated[int, typer.Option(help="Points sampled from each scan.")]
Validation = Annotated[float, typer.Option(help="Share of the patients held back for validation.")]

_BASE_HELP = "The model whose semantic network poses scans and numbers teeth. Default: the shipped model."
_KEEP_HELP = "What to take of that model's DArch: `detector` trains only a new segmentor; `all` fine-tunes."
_SAMPLING_HELP = "How proposals are picked at inference: along the arch, or by farthest points."


def train_semantic(
    data: options.Scans,
    output: options.NewModel,
    preset: Preset = "compact",
    model: Annotated[Path | None, typer.Option(help="A model folder to fine-tune. Default: random weights.")] = None,
    epochs: options.Epochs = SOURCE_SCHEDULE.epochs,
    learning_rate: options.LearningRate = SOURCE_SCHEDULE.learning_rate,
    batch_size: options.BatchSize = SOURCE_SCHEDULE.batch_size,
    points: Points = 10_000,
    validation: Validation = 0.1,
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


def train_darch(
    data: options.Scans,
    output: options.NewModel,
    preset: Preset = "compact",
    model: Annotated[Path | None, typer.Option(help=_BASE_HELP)] = None,
    keep: Annotated[Literal["nothing", "detector", "all"], typer.Option(help=_KEEP_HELP)] = "nothing",
    mask_share: Annotated[float, typer.Option(help="Keep only this share of each scan's tooth masks.")] = 1.0,
    sampling: Annotated[Literal["aps", "fps"], typer.Option(help=_SAMPLING_HELP)] = "aps",
    epochs: options.Epochs = DARCH_SCHEDULE.epochs,
    learning_rate: options.LearningRate = DARCH_SCHEDULE.learning_rate,
    batch_size: options.BatchSize = DARCH_SCHEDULE.batch_size,
    points: Points = 16_000,
    validation: Validation = 0.1,
    seed: options.Seed = 0,
    units: options.Units = None,
    device: options.Device = None,
    mixed_precision: options.MixedPrecision = False,
    cuda_graph: options.CudaGraph = False,
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Train the centroid detector and the patch segmentor, from full labels or from NAME.teeth.json files."""
    from toothops import models

    with terminal(RESUME_HINT) as reporter:
        models.train_darch(
            data,
            output,
            models.DArchConfig(preset, points, sampling=sampling),
            Schedule(epochs, learning_rate, DARCH_SCHEDULE.weight_decay, batch_size, seed, mixed_precision, cuda_graph),
            model=models.load_model(model, device),
            keep=keep,
            mask_share=mask_share,
            validation_share=validation,
            units=units,
            resume=resume,
            overwrite=overwrite,
            reporter=reporter,
        )
        reporter.note(f"Wrote the model to {output}")
