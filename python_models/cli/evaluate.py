"""`toothops evaluate`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from python_models.cli.terminal import complain, printable, terminal

_HEADINGS = {"tooth_iou": "Tooth IoU", "dice": "Dice", "accuracy": "Accuracy", "boundary_iou": "Boundary IoU"}


def evaluate(
    predicted_dir: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="Folder of NAME.json results.")],
    truth_dir: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="Folder of labelled scans.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Score predictions against labelled scans: tooth IoU, Dice, accuracy and boundary IoU, in percent."""
    from python_models.pipeline.scoring import score_folders

    with terminal() as reporter:
        evaluation = score_folders(predicted_dir, truth_dir, reporter)
        reporter.bars.stop()
        mean = evaluation.mean()
        if as_json:
            print(json.dumps({"mean": mean, **asdict(evaluation)}, indent=2))
        elif mean:
            Console().print(_table(evaluation.scans, mean, len(evaluation.failed)))
        for name in evaluation.unpaired:
            complain(f"Not scored: {name} was paired with no scan")


def _table(scans: dict[str, dict[str, float]], mean: dict[str, float], failures: int) -> Table:
    table = Table(Column("Scan", overflow="fold"), *(Column(title, justify="right") for title in _HEADINGS.values()))

    def add_row(name: str, scores: dict[str, float], style: str = "") -> None:
        table.add_row(Text(printable(name)), *(f"{scores[metric]:.1f}" for metric in _HEADINGS), style=style)

    for name, scores in scans.items():
        add_row(name, scores)
    table.add_section()
    add_row(f"Mean of {len(scans)}" + (f", without {failures} failed" if failures else ""), mean, "bold")
    return table
