"""`toothops segment`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from python_models.cli import options
from python_models.cli.terminal import terminal

_METHOD_HELP = "`semantic`: the network's most probable class. `full`: four samples averaged, and islands removed."


def segment(
    scans: options.Scans,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for NAME.json, NAME.ply and NAME.png.")],
    model: options.SourceModel = None,
    jaw: Annotated[Literal["upper", "lower"] | None, typer.Option(help="Default: by name, or else by shape.")] = None,
    method: Annotated[Literal["full", "semantic"], typer.Option(help=_METHOD_HELP)] = "full",
    units: options.Units = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Find and number the teeth in scans of single jaws."""
    from python_models.pipeline.outputs import OutputGuard, input_scans, result_folders
    from toothops import models
    from toothops.mesh import ScanError
    from toothops.mesh.scan import blaming

    with terminal() as reporter:
        paths, loaded = input_scans(scans, output), models.load_model(model, device)
        output.mkdir(parents=True, exist_ok=True)
        guard = OutputGuard(paths, overwrite)
        for done, (path, folder) in enumerate(zip(paths, result_folders(paths, output), strict=True)):
            reporter.progress("Segmenting", done, len(paths))
            try:
                with blaming(path):
                    guard.claim(folder, path.stem)
                    result = models.segment(path, loaded, jaw, method=method, units=units)
                    result.write(folder, path.stem)
            except ScanError as error:
                reporter.failure(str(error))
                continue
            found = f"{len(result.teeth)} {result.jaw} teeth" if result.teeth else "no teeth"
            reporter.note(f"{path}: {found} -> {folder / path.stem}.json")
            for warning in result.warnings:
                reporter.note(f"  Warning: {warning}")
