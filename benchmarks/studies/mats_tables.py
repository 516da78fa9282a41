"""Turns results/mats.json into the tables of docs/mats-study.md."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import fields
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.report import ROOT, replace_block, table
from benchmarks.studies import mats_plan as plan
from benchmarks.studies.mats_plan import Run
from python_models.training.schedule import Method

RESULTS = Path(__file__).parent / "results" / "mats.json"
PAGE = ROOT / "docs" / "mats-study.md"

Results = dict[Run, dict[str, Any]]

_TITLES: dict[Method, str] = {
    "source": "Source only",
    "norm": "Norm statistics",
    "tent": "TENT",
    "shot": "SHOT",
    "adami": "AdaMI",
    "ss-sfda": "SS-SFDA",
    "mats": "MATS",
    "distill": "**Default**",
}
_TYPES = ("Central incisor", "Lateral incisor", "Canine", "Premolar 1", "Premolar 2", "Molar 1", "Molar 2")
_SOURCE_AND_DEFAULT: tuple[Method, ...] = ("source", "distill")


def read_results() -> Results:
    rows = json.loads(RESULTS.read_text())
    return {Run(*(row[field.name] for field in fields(Run))): row for row in rows}


def cell(row: dict[str, Any], score: str = "tooth_iou") -> str:
    return f"{row[score]:.1f}" + ("†" if any(part["kept_source"] for part in row["adaptations"]) else "")


def scores_row(results: Results, title: str, runs: Sequence[Run], score: str = "tooth_iou") -> list[str]:
    """One score on several targets, its mean, and the mean share of the source model's error that is gone."""
    after = [results[run][score] for run in runs]
    before = [results[Run(run.model, run.target, "source")][score] for run in runs]
    removed = fmean((new - old) / (100 - old) for new, old in zip(after, before, strict=True))
    return [title, *(cell(results[run], score) for run in runs), f"{fmean(after):.1f}", f"{removed:.0%}"]


def by_method(results: Results, model: str, targets: Sequence[str]) -> str:
    def row(method: Method, suffix: str = "", score: str = "tooth_iou") -> list[str]:
        return scores_row(results, _TITLES[method] + suffix, [Run(model, name, method) for name in targets], score)

    rows = [row(method) for method in _TITLES if Run(model, targets[0], method) in results]
    rows += [row(method, ", `full` pipeline", "full") for method in _SOURCE_AND_DEFAULT]
    return table(["Tooth IoU", *targets, "Mean", "Error removed"], rows)


def other_scores(results: Results) -> str:
    def row(title: str, runs: Iterable[Run]) -> list[str]:
        rows = [results[run] for run in runs]
        means = [fmean(row[score] for row in rows) for score in ("dice", "accuracy")]
        means += [fmean(row["types"][str(position)] for row in rows) for position in range(1, len(_TYPES) + 1)]
        return [title, *(f"{mean:.1f}" for mean in means)]

    rows = [row(title, (Run("source", name, method) for name in plan.REAL)) for method, title in _TITLES.items()]
    rows.append(row("Target labels, unseen", (Run("source", name, "supervised", "halves") for name in plan.REAL)))
    return table(["", "Dice", "Accuracy", *_TYPES], rows)


def unseen(results: Results) -> str:
    rows = [
        scores_row(results, "Source only", [Run("source", name, "source") for name in plan.REAL]),
        scores_row(results, "**Default**", [Run("source", name, "distill", "halves") for name in plan.REAL]),
        scores_row(results, "Target labels", [Run("source", name, "supervised", "halves") for name in plan.REAL]),
    ]
    return table(["Tooth IoU", *plan.REAL, "Mean", "Error removed"], rows)


def seeds(results: Results) -> str:
    def row(method: Method) -> list[str]:
        runs = ([Run("source", name, method, seed=seed) for seed in plan.SEEDS] for name in plan.REAL)
        return [_TITLES[method], *(", ".join(cell(results[run]) for run in each) for each in runs)]

    return table([f"Seeds {', '.join(map(str, plan.SEEDS))}", *plan.REAL], [row("mats"), row("distill")])


def safety(results: Results) -> str:
    def row(title: str, run: Run) -> list[str]:
        before, after = results[Run(run.model, run.target, "source")], results[run]
        change = f"{after['tooth_iou'] - before['tooth_iou']:+.1f}"
        return [title, run.model, run.target, str(after["adaptations"][0]["scans"]), cell(after), change]

    rows = (row(title, run) for title, runs in plan.SAFETY.items() for run in runs)
    return table(["Case", "Model", "Target", "Scans used", "Tooth IoU", "Change"], rows)


def changes(results: Results, method: Method, names: Iterable[str]) -> str:
    def row(title: str, run: Run) -> list[str]:
        return [title, *(cell(results[run], score) for score in ("tooth_iou", "dice", "accuracy"))]

    rows = [row(name or _TITLES[method], Run("source", "wei546", method, change=name)) for name in ("", *names)]
    return table(["", "Tooth IoU", "Dice", "Accuracy"], rows)


def sweep(results: Results) -> str:
    def row(name: str) -> list[str]:
        runs = {value: Run("source", "wei546", "mats", change=f"{name} {value:.2g}") for value in plan.SWEEP[name]}
        return [f"`{name}`", "; ".join(f"{value:.2g}: {cell(results[run])}" for value, run in runs.items())]

    return table(["Setting", "Value: tooth IoU"], map(row, plan.SWEEP))


def sections(results: Results) -> str:
    parts = {
        "The study's source model": by_method(results, "source", plan.REAL),
        "Dice, accuracy and IoU by tooth type, as means over the three targets": other_scores(results),
        "Spread over seeds": seeds(results),
        "Scans that adaptation never saw": unseen(results),
        "The shipped model": by_method(results, "shipped", plan.UNSEEN_BY_SHIPPED),
        "Safety of the default": safety(results),
        "Generated jaws": by_method(results, "source", plan.GENERATED),
        "A source model from 30% of the patients": by_method(results, "source-30", ["wei546"]),
        "The paper's ablation, on wei546": changes(results, "mats", plan.ABLATION),
        "Other readings of the paper, on wei546": changes(results, "mats", plan.READINGS),
        "Sweep of MATS, on wei546": sweep(results),
    }
    return "\n".join(f"### {title}\n\n{text}" for title, text in parts.items())


def main() -> None:
    replace_block(PAGE, sections(read_results()))


if __name__ == "__main__":
    main()
