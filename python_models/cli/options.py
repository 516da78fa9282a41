"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

_SCANS_HELP = "STL, PLY, OBJ or VTP files, or folders to search. With .txt split lists, only the scans they name."

Scans = Annotated[list[Path], typer.Argument(help=_SCANS_HELP)]
SourceModel = Annotated[Path | None, typer.Option("--model", help="A model folder. Default: the shipped model.")]
NewModel = Annotated[Path, typer.Option("--output", "-o", help="The model folder to write.")]
Units = Annotated[Literal["mm", "cm", "m", "in"] | None, typer.Option(help="The unit of the scans' coordinates.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda or cuda:N. Default: CUDA where present.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier output.")]
Resume = Annotated[bool, typer.Option("--resume", help="Continue the unfinished run in the output folder.")]
Epochs = Annotated[int, typer.Option(help="Passes over the scans.")]
LearningRate = Annotated[float, typer.Option(help="AdamW's peak rate.")]
BatchSize = Annotated[int, typer.Option(help="Scans in each step.")]
MixedPrecision = Annotated[bool, typer.Option("--mixed-precision", help="Run the dense layers in bfloat16.")]
CudaGraph = Annotated[bool, typer.Option("--cuda-graph", help="Replay steps as CUDA graphs. Not yet run on a GPU.")]
Seed = Annotated[int, typer.Option(help="Seed of every random choice.")]
