"""`toothops segment`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from python_models.cli import options
from python_models.cli.terminal import terminal

_METHOD_HELP = (
    "`full`: both networks, with refined borders. `darch`: DArch's own instances, numbered along the arch. "
    "`semantic`: the semantic network's most probable class."
)


def segment(
    scans: options.Scans,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for NAME.json, NAME.ply and NAME.png.")],
    model: options.SourceModel = None,
    jaw: Annotated[Literal["upper", "lower"] | None, typer.Option(help="Default: by name, or else by shape.")] = None,
    method: Annotated[Literal["full", "darch", "semantic"], typer.Option(help=_METHOD_HELP)] = "full",
    units: options.Units = None,
    html: Annotated[bool, typer.Option("--html", help="Also write NAME.html, a view to turn and zoom.")] = False,
    tooth_meshes: Annotated[bool, typer.Option("--tooth-meshes", help="Also write NAME.teeth/FDI.ply.")] = False,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Find and number the teeth in scans of single jaws. Under torchrun, the processes share the scans."""
    # Not through `toothops.models`, which also loads all that training needs.
    from python_models.pipeline.model import ModelError, load_model
    from python_models.pipeline.outputs import OutputGuard, input_scans
    from python_models.pipeline.segment import segment as segment_scan
    from python_models.training.processes import on_first, spread
    from toothops.mesh import ScanError

    def plan() -> OutputGuard:
        paths = input_scans(scans, output)
        output.mkdir(parents=True, exist_ok=True)
        return OutputGuard(paths, output, overwrite=overwrite, html=html)

    def attempt(path: Path) -> list[str] | ScanError:
        """The lines to print, or why the scan failed."""
        try:
            files = guard.claim(path)
            result = segment_scan(path, loaded, jaw, method=method, units=units)
            result.write(files.folder, files.name, html=html, tooth_meshes=tooth_meshes)
        except ModelError:  # It would fail every scan.
            raise
        except (ValueError, OSError, RuntimeError, MemoryError) as error:  # torch runs out of memory as RuntimeError.
            return error if isinstance(error, ScanError) else ScanError(f"{path}: {str(error) or 'out of memory'}")
        found = f"{len(result.teeth)} {result.jaw} teeth" if result.teeth else "no teeth"
        return [f"{path}: {found} -> {files.path('.json')}", *(f"  Warning: {text}" for text in result.warnings)]

    with terminal() as reporter:
        loaded, guard = load_model(model, device), on_first(plan)
        reporter.progress("Segmenting", 0, len(guard.results))
        for done, outcome in enumerate(spread(attempt, list(guard.results)), 1):
            reporter.progress("Segmenting", done, len(guard.results))
            if isinstance(outcome, ScanError):
                reporter.failure(str(outcome))
            else:
                for line in outcome:
                    reporter.note(line)
