"""`toothops demo`."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Annotated

import typer

from python_models.cli import options
from python_models.cli.terminal import terminal
from python_models.training.schedule import ADAPT_SCHEDULE

_NAME = "generated_upper"
_ADAPTATION_JAWS = 4
_ADAPTATION_SPACING_MM = 0.8
_BRIEF = replace(ADAPT_SCHEDULE, epochs=4, learning_rate=3e-5)  # So few steps leave no time to warm up.


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the result.")] = Path("demo"),
    seed: Annotated[int, typer.Option(min=0, help="Which jaw to generate.")] = 0,
    device: options.Device = None,
) -> None:
    """Generate a jaw, segment it, adapt the model briefly to other generated jaws, and segment it again."""
    from toothops import fdi, models
    from toothops.mesh import write_ply
    from toothops.metrics import accuracy, tooth_iou
    from toothops.synthetic import JawConfig, generate_jaw

    with terminal() as reporter:
        output.mkdir(parents=True, exist_ok=True)
        shipped, abnormal = models.load_model(device=device), JawConfig(gaps=1, defects=1, displaced=1)
        scan = generate_jaw(seed, "upper", abnormal)
        reporter.note(f"Generated an upper jaw of {len(scan.mesh.faces):,} faces. Its scores say little of real scans.")

        def segment_with(model: models.Model, title: str) -> models.Segmentation:
            start = perf_counter()
            result = models.segment(scan.mesh, model, scan.jaw)
            seconds = perf_counter() - start
            iou, right = (100 * metric(result.face_labels, scan.face_labels) for metric in (tooth_iou, accuracy))
            scores = f"tooth IoU {iou:.1f}, accuracy {right:.1f}"
            reporter.note(f"{title}: {len(result.teeth)} teeth, {scores}, in {seconds:.1f} s")
            return result

        segment_with(shipped, "Shipped model").write(output, _NAME)
        coarser = replace(abnormal, spacing=_ADAPTATION_SPACING_MM)
        with TemporaryDirectory() as clinic:
            for index in range(_ADAPTATION_JAWS):
                other = generate_jaw(seed + 1 + index, fdi.JAWS[index % 2], coarser)
                write_ply(Path(clinic, f"{index}_{other.jaw}.ply"), other.mesh, 0 * other.face_labels)
            start = perf_counter()
            folder, report = Path(clinic, "model"), output / "adaptation.html"
            adapted = models.adapt(clinic, folder, shipped, _BRIEF, report=report, overwrite=True, reporter=reporter)
        reporter.note(f"Adapting to {_ADAPTATION_JAWS} other, unlabelled jaws took {perf_counter() - start:.1f} s")
        segment_with(adapted, "Adapted model")
        reporter.note(f"The shipped model's result is pictured in {output / _NAME}.png")
