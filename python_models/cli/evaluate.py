"""`toothops evaluate`."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from python_models.cli import options
from python_models.cli.terminal import complain, printable, terminal

_LISTS_HELP = "Split lists: score only the scans that they name."
_UNPAIRED_SHOWN = 10
# Three tables, so that each fits 80 columns.
_TABLES = {
    "With numbers, in percent": {
        "tooth_iou": "Tooth IoU",
        "dice": "Dice",
        "accuracy": "Accuracy",
        "boundary_iou": "Boundary IoU",
    },
    "Numbers ignored, in percent and millimetres": {
        "instance_iou": "Instance IoU",
        "centroid_precision": "Precision",
        "centroid_recall": "Recall",
        "chamfer_mm": "Chamfer mm",
    },
    "3DTeethSeg'22, in percent": {"tla": "exp(-TLA)", "tsa": "TSA", "tir": "TIR", "challenge_score": "Score"},
}


def evaluate(
    predicted_dir: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="Folder of NAME.json results.")],
    truth_dir: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="Folder of labelled scans.")],
    lists: Annotated[list[Path] | None, typer.Argument(exists=True, dir_okay=False, help=_LISTS_HELP)] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
    units: options.Units = None,
) -> None:
    """Score predictions against labelled scans: overlap, borders, centroids, and the 3DTeethSeg'22 scores."""
    from python_models.pipeline.scoring import score_folders

    with terminal() as reporter:
        evaluation = score_folders(predicted_dir, truth_dir, reporter, lists or (), units)
        reporter.bars.stop()
        mean, failures = evaluation.mean(), len(evaluation.failed)
        if as_json:
            print(json.dumps({"mean": mean, **asdict(evaluation)}, indent=2))
        elif mean:
            summary = f"Mean of {len(evaluation.scans)}" + (f", without {failures} failed" if failures else "")
            for title, headings in _TABLES.items():
                table = _table(title, headings)
                for name, scores in evaluation.scans.items():
                    table.add_row(Text(printable(name)), *_cells(scores, headings))
                table.add_row(summary, *_cells(mean, headings), style="bold")
                Console().print(table)
        for name, scores in evaluation.scans.items():
            if scores["chamfer_mm"] is None:
                complain(f"The result for {name} has no teeth, so it is left out of the mean Chamfer distance only")
        for name in evaluation.unpaired[:_UNPAIRED_SHOWN]:
            complain(f"Not scored: {name} was paired with no scan")
        if (more := len(evaluation.unpaired) - _UNPAIRED_SHOWN) > 0:
            complain(f"Not scored: {more} more such files, which --json lists")


def _table(title: str, headings: Mapping[str, str]) -> Table:
    columns = (Column(heading, justify="right", no_wrap=True) for heading in headings.values())
    return Table(Column("Scan", overflow="fold"), *columns, title=title, box=SIMPLE_HEAD)


def _cells(scores: Mapping[str, float | None], headings: Mapping[str, str]) -> list[str]:
    return [
        "-" if (value := scores[metric]) is None else f"{value:.{2 if metric.endswith('_mm') else 1}f}"
        for metric in headings
    ]
