"""The MATS study: python -m benchmarks.studies.mats DATA WORK. Run again, it goes on with the runs that are left."""

import argparse
import json
import math
import re
import time
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.studies import mats_tables
from benchmarks.studies.mats_data import Workspace
from benchmarks.studies.mats_plan import BASELINE_STEPS, BASELINES, CHANGES, LONGER, Run, plan
from benchmarks.studies.mats_scores import ScoredScan, summary
from python_models.mats import MatsConfig
from python_models.pipeline.report import Reporter
from python_models.training.adapt_run import Adaptation, Outcome
from python_models.training.adapt_scans import ClinicScan
from python_models.training.checkpoint import Checkpoint
from python_models.training.scans import patient_of
from python_models.training.schedule import adapt_schedule
from toothops.mesh import atomic_write


@cache
def scored_scans(space: Workspace, model: str, target: str) -> list[ScoredScan]:
    return [ScoredScan.of(path, space.model(model)) for path in space.scored_paths(target)]


def given_scans(space: Workspace, run: Run) -> list[ClinicScan]:
    scans = space.scans(run.model, run.target, run.method)
    match run.given:
        case "three":
            return scans[:: len(scans) // 3][:3]
        case "uppers":
            return [scan for scan in scans if scan.jaw == "upper"]
        case "junk":
            return scans + space.scans(run.model, "junk", run.method)
        case "most":
            return [scan for scan in scans if patient_of(scan.path) not in unseen_patients(space, run)]
    return scans


@cache
def unseen_patients(space: Workspace, run: Run) -> list[str]:
    return sorted(set(map(patient_of, space.scored_paths(run.target))))[::3]


@cache
def adapt(space: Workspace, run: Run) -> tuple[Outcome, dict[str, Any]]:
    """The outcome, and how it came about."""
    if run.given == "source's":
        return adapt(space, replace(run, target="iosseg", given="all"))
    scans = given_scans(space, run)
    schedule = replace(adapt_schedule(run.method, len(scans)), seed=run.seed)
    if run.change == LONGER:
        schedule = replace(schedule, epochs=adapt_schedule("distill", len(scans)).epochs)
    elif run.method in BASELINES:
        schedule = replace(schedule, epochs=round(BASELINE_STEPS / math.ceil(len(scans) / schedule.batch_size)))
    change = dict(CHANGES.get(run.change, {}))
    schedule = replace(schedule, learning_rate=change.pop("learning_rate", schedule.learning_rate))
    with TemporaryDirectory() as folder:
        checkpoint, source = Checkpoint(Path(folder), {}, resume=False), space.model(run.model)
        outcome = Adaptation(source, run.method, schedule, MatsConfig(**change), checkpoint, Reporter()).run(scans)
    return outcome, {"scans": len(scans), "epochs": len(outcome.history), "rate": schedule.learning_rate}


def measure(space: Workspace, run: Run) -> dict[str, Any]:
    (outcome, course), scored = adapt(space, run), scored_scans(space, run.model, run.target)
    if run.given == "most":
        scored = [scan for scan in scored if patient_of(scan.path) in unseen_patients(space, run)]
    verdict = {"kept_source": outcome.kept_source, "verdict": outcome.verdict}
    scores = [scan.score(outcome.model, full=run.scores_full) for scan in scored]
    return asdict(run) | course | verdict | summary(scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds iosseg-train, iosseg-test, wei546, teeth3ds and meshs")
    parser.add_argument("work", type=Path, help="for the source models, pseudo-labels and finished runs")
    parser.add_argument("--only", default="", help="a regular expression for the names of the runs to make now")
    parser.add_argument("--publish", action="store_true", help="write the results and tables even if runs are left")
    arguments = parser.parse_args()
    space = Workspace(arguments.data.resolve(), arguments.work.resolve())
    files = {run: space.work / "runs" / (re.sub(r"[^\w.]+", "-", run.name) + ".json") for run in plan()}
    for run, file in files.items():
        if not file.exists() and re.search(arguments.only, run.name):
            start, row = time.process_time(), measure(space, run)
            atomic_write(file, json.dumps(row).encode())
            print(f"{run.name}: tooth IoU {row['tooth_iou']}, {time.process_time() - start:.0f} CPU s", flush=True)
    finished = [file.read_text() for file in files.values() if file.exists()]
    print(f"{len(finished)} of {len(files)} runs are finished.")
    if len(finished) < len(files) and not arguments.publish:
        return
    rows = ",\n".join(finished)
    atomic_write(mats_tables.RESULTS, f"[\n{rows}\n]\n".encode())
    mats_tables.main()


if __name__ == "__main__":
    main()
