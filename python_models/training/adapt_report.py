"""The report of an adaptation: one HTML file. It names and shows scans, so it never lies in the model's folder."""

import base64
import heapq
import io
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from pathlib import Path

from python_models.pipeline.model import Model
from python_models.pipeline.report import Reporter
from python_models.training.adapt_check import network_labels
from python_models.training.adapt_run import Outcome
from python_models.training.adapt_scans import ClinicScan
from toothops.mesh import atomic_write
from toothops.mesh.render import encode_png
from toothops.mesh.scan import AnyPath
from toothops.mesh.shade import Scene

_SHOWN_SCANS = 3
_STYLE = "body { font: 16px/1.5 sans-serif; max-width: 60em; margin: 2em auto; padding: 0 1em } img { width: 100% }"


def claim_report(path: AnyPath | None, model_folder: Path, *, replace: bool) -> Path:
    """Where the report goes: by default beside the model's folder."""
    folder = model_folder.resolve()
    report = Path(path) if path else folder.parent / f"{folder.name}-report.html"
    if report.resolve().is_relative_to(folder):
        raise ValueError(f"{report}: the report names and shows scans, so it must lie outside the model's folder")
    if report.suffix.lower() != ".html" or report.is_dir():
        raise ValueError(f"{report}: the report must be a file whose name ends in .html")
    if report.exists() and not replace:
        raise FileExistsError(f"{report} exists; name another with --report, or replace it with --overwrite")
    return report


def write_report(path: Path, source: Model, outcome: Outcome, scans: Sequence[ClinicScan], reporter: Reporter) -> None:
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>Adaptation report</title><style>{_STYLE}</style>',
        f"<h1>Adaptation to {len(scans)} scans</h1><p><strong>{escape(outcome.verdict)}</strong></p>",
        "<p>This page names and shows patients' scans. Keep it as you keep them; the model's folder holds none.</p>",
    ]
    if outcome.history:
        parts += ["<h2>Learning</h2>", _image(_curves(outcome.history), "Loss terms and confident points by epoch")]
    if outcome.candidate:
        parts += _changes(source, outcome, outcome.candidate, scans, reporter)
    atomic_write(path, "\n".join([*parts, "</html>\n"]).encode(errors="replace"))


def _curves(history: Sequence[Mapping[str, float]]) -> bytes:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure, epochs = Figure(figsize=(10, 3.4), layout="constrained"), range(1, len(history) + 1)
    losses, confident = figure.subplots(1, 2, sharex=True)
    for name in history[0]:
        axes, scale = (confident, 100) if name == "confident" else (losses, 1)
        axes.plot(epochs, [scale * means[name] for means in history], ".-", label=name.replace("_", " "))
    losses.set(title="The loss, and MATS's terms", xlabel="Epoch")
    losses.xaxis.set_major_locator(MaxNLocator(integer=True))
    losses.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    confident.set(title="Confident points, %", xlabel="Epoch")
    figure.savefig(encoded := io.BytesIO(), dpi=110)
    return encoded.getvalue()


def _changes(
    source: Model, outcome: Outcome, adapted: Model, scans: Sequence[ClinicScan], reporter: Reporter
) -> Iterator[str]:
    def changes() -> Iterator[tuple[float, int]]:
        for index, scan in enumerate(scans):
            posed = scan.posed()
            before, after = (network_labels(model, posed, scan.jaw) for model in (source, adapted))
            yield int((before != after).sum()) / max(int(((before > 0) | (after > 0)).sum()), 1), index
            reporter.progress("Comparing", index + 1, len(scans))

    yield "<h2>The scans that changed most</h2><p>The network's own labels, before any clean-up.</p>"
    titles = ("Before", "After (not kept)" if outcome.kept_source else "After")
    for share, index in heapq.nlargest(_SHOWN_SCANS, changes()):
        scan, posed = scans[index], scans[index].posed()
        yield f"<h3>{escape(str(scan.path))}</h3><p>{share:.1%} of the faces on teeth have another label.</p>"
        for model, title in zip((source, adapted), titles, strict=True):
            yield _image(encode_png(Scene.of(posed, network_labels(model, posed, scan.jaw), None), title), title)


def _image(png: bytes, description: str) -> str:
    return f'<img alt="{description}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'
