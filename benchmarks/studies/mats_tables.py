"""Turns results/mats.json into the tables of docs/mats-study.md."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.report import ROOT, replace_block, table
from benchmarks.studies import mats_plan as plan
from benchmarks.studies.mats_plan import Given, Run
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
    "supervised": "Target labels",
}
_TYPES = ("Central incisor", "Lateral incisor", "Canine", "Premolar 1", "Premolar 2", "Molar 1", "Molar 2")
_NOT_RUN = "not run"


def read_results() -> Results:
    rows = json.loads(RESULTS.read_text())
    return {Run(*(row[field.name] for field in fields(Run))): row for row in rows}


def value(results: Results, run: Run, score: str) -> float:
    """A model without a face level has no separate score without it."""
    return results[run]["tooth_iou" if score == "without_face_level" and score not in results[run] else score]


def cell(results: Results, run: Run, score: str = "tooth_iou") -> str:
    if run not in results:
        return _NOT_RUN
    return f"{value(results, run, score):.1f}" + ("†" if results[run]["kept_source"] and run.method != "source" else "")


def scores_row(results: Results, title: str, runs: Sequence[Run], score: str = "tooth_iou") -> list[str]:
    """One score on several targets, and the mean share of the source model's error that is gone."""
    removed = ""
    if all(run in results for run in runs) and runs[0].method != "source":
        pairs = ((value(results, start_of(run), score), value(results, run, score)) for run in runs)
        removed = f"{round(100 * fmean((new - old) / (100 - old) for old, new in pairs))}%"
    return [title, *(cell(results, run, score) for run in runs), removed]


def start_of(run: Run) -> Run:
    """The source model on the same scored scans."""
    return Run(run.model, run.target, "source", "most" if run.given == "most" else "all")


def by_method(results: Results, model: str, targets: Sequence[str], given: Given = "all") -> str:
    def row(title: str, method: Method, score: str = "tooth_iou", given: Given = given) -> Iterator[list[str]]:
        runs = [Run(model, name, method, given) for name in targets]
        if runs[0] in plan.plan():
            yield scores_row(results, title, runs, score)

    rows = [line for method, title in _TITLES.items() for line in row(title, method)]
    rows += row("Default, its face level taken off", "distill", "without_face_level")
    if given == "all":
        rows += row("Default, given 10 of the source's scans instead", "distill", given="source's")
    rows += [*row("Source only, `full`", "source", "full"), *row("**Default**, `full`", "distill", "full")]
    return table(["Tooth IoU", *targets, "Error removed"], rows)


def longer(results: Results) -> str:
    runs = {
        method: [Run("source", name, method, change=plan.LONGER) for name in plan.REAL] for method in plan.BASELINES
    }
    rows = (scores_row(results, _TITLES[method], each) for method, each in runs.items())
    return table([plan.LONGER, *plan.REAL, "Error removed"], rows)


def other_scores(results: Results, given: Given) -> str:
    """Means over the targets for which every method has run."""
    methods = [method for method in _TITLES if Run("source", plan.REAL[0], method, given) in plan.plan()]
    targets = [name for name in plan.REAL if all(Run("source", name, method, given) in results for method in methods)]

    def row(method: Method) -> list[str]:
        rows = [results[Run("source", name, method, given)] for name in targets]
        means = [fmean(row[score] for row in rows) for score in ("dice", "accuracy")]
        means += [fmean(row["types"][str(position)] for row in rows) for position in range(1, len(_TYPES) + 1)]
        return [_TITLES[method], *(f"{mean:.1f}" for mean in means)]

    return table([f"Mean of {', '.join(targets)}", "Dice", "Accuracy", *_TYPES], map(row, methods)) if targets else ""


def seeds(results: Results) -> str:
    def row(method: Method) -> list[str]:
        runs = ([Run("source", name, method, seed=seed) for seed in plan.SEEDS[method]] for name in plan.REAL)
        return [_TITLES[method], *(", ".join(cell(results, run) for run in each) for each in runs)]

    return table(["Tooth IoU by seed", *plan.REAL], map(row, plan.SEEDS))


def safety(results: Results) -> str:
    def row(title: str, run: Run) -> list[str]:
        if run not in results:
            return [title, run.model, run.target, "", _NOT_RUN, "", ""]
        before, after = results[start_of(run)], results[run]
        changes = [f"{after[score] - before[score]:+.1f}" for score in ("tooth_iou", "full")]
        return [title, run.model, run.target, str(after["scans"]), cell(results, run), *changes]

    rows = (row(title, run) for title, runs in plan.SAFETY.items() for run in runs)
    scores = ["Tooth IoU", "Change", "Change in `full`"]
    return table(["Case", "Model", "Target", "Scans used", *scores], rows)


def changes(results: Results, names: Iterable[str]) -> str:
    def row(name: str) -> list[str]:
        run = Run("source", "wei546", "mats", change=name)
        return [name or "MATS", *(cell(results, run, score) for score in ("tooth_iou", "dice", "accuracy"))]

    return table(["wei546", "Tooth IoU", "Dice", "Accuracy"], map(row, ("", *names)))


def clamping(results: Results) -> str:
    def row(method: Method, change: str = "") -> list[str]:
        runs = (Run("source", target, method, change=change) for target in plan.CLAMP_TARGETS)
        return [change or _TITLES[method], *(cell(results, run) for run in runs)]

    return table(["Tooth IoU", *plan.CLAMP_TARGETS], [row("source"), row("mats"), row("mats", plan.CLAMP)])


def sweep(results: Results) -> str:
    def row(name: str) -> list[str]:
        runs = {value: Run("source", "wei546", "mats", change=f"{name} {value:.2g}") for value in plan.SWEEP[name]}
        return [f"`{name}`", "; ".join(f"{value:.2g}: {cell(results, run)}" for value, run in runs.items())]

    faster = {_TITLES[method]: Run("source", "wei546", method, change=plan.FASTER) for method in plan.SLOWED}
    others = ([f"`learning_rate` of {title}", f"0.0001: {cell(results, run)}"] for title, run in faster.items())
    return table(["Setting", "Value: tooth IoU"], [*map(row, plan.SWEEP), *others])


def sections(results: Results) -> str:
    def in_detail(given: Given) -> str:
        return f"{by_method(results, 'source', plan.REAL, given)}\n{other_scores(results, given)}"

    parts = {
        "The study's source model": f"{in_detail('all')}\n{longer(results)}\n{seeds(results)}",
        "The shipped model": by_method(results, "shipped", plan.UNSEEN_BY_SHIPPED),
        "Patients that adaptation never saw": in_detail("most"),
        "Safety of the default": safety(results),
        "Generated jaws": by_method(results, "source", plan.GENERATED),
        "A source model from 30% of the patients": by_method(results, "source-30", ["wei546"]),
        "The paper's ablation": changes(results, plan.ABLATION),
        "Other readings of the paper": f"{changes(results, plan.READINGS)}\n{clamping(results)}",
        "Sweep of MATS on wei546": sweep(results),
    }
    return "\n".join(f"### {title}\n\n{text}" for title, text in parts.items())


def main() -> None:
    replace_block(PAGE, sections(read_results()))


if __name__ == "__main__":
    main()
