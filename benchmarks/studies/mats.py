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
from benchmarks.studies.mats_plan import BASELINE_STEPS, BASELINES, CHANGES, DENSER_ONLY, NOT_DENSER, Run, plan
from benchmarks.studies.mats_scores import ScoredScan, summary
from python_models.mats import MatsConfig
from python_models.pipeline.report import Reporter
from python_models.training.adapt_run import Adaptation, refined
from python_models.training.adapt_scans import ClinicScan
from python_models.training.checkpoint import Checkpoint
from python_models.training.scans import patient_of
from python_models.training.schedule import adapt_schedule
from toothops.mesh import atomic_write


@cache
def scored_scans(space: Workspace, model: str, target: str) -> list[ScoredScan]:
    return [ScoredScan.of(path, space.model(model)) for path in space.scored_paths(target)]


def split(space: Workspace, run: Run) -> tuple[list[ClinicScan], list[ScoredScan]]:
    """The scans that adaptation is given, and those that it is scored on."""
    scans, scored = space.scans(run.model, run.target, run.method), scored_scans(space, run.model, run.target)
    match run.given:
        case "all":
            return scans, scored
        case "three":
            return scans[:: len(scans) // 3][:3], scored
        case "uppers":
            return [scan for scan in scans if scan.jaw == "upper"], scored
        case "junk":
            return scans + space.scans(run.model, "junk", run.method), scored
        case "most":
            unseen = sorted({patient_of(scan.path) for scan in scored})[::3]
            return (
                [scan for scan in scans if patient_of(scan.path) not in unseen],
                [scan for scan in scored if patient_of(scan.path) in unseen],
            )


def measure(space: Workspace, run: Run) -> dict[str, Any]:
    scans, scored = split(space, run)
    schedule = replace(adapt_schedule(run.method, len(scans)), seed=run.seed)
    if run.method in BASELINES:
        schedule = replace(schedule, epochs=round(BASELINE_STEPS / math.ceil(len(scans) / schedule.batch_size)))
    change = dict(CHANGES.get(run.change, {}))
    schedule = replace(schedule, learning_rate=change.pop("learning_rate", schedule.learning_rate))
    with TemporaryDirectory() as folder:
        checkpoint, source = Checkpoint(Path(folder), {}, resume=False), space.model(run.model)
        if run.change == DENSER_ONLY:
            source = refined(source)
        adaptation = Adaptation(source, run.method, schedule, MatsConfig(**change), checkpoint, Reporter())
        outcome = replace(adaptation, refine=run.change != NOT_DENSER).run(scans)
    course = {"scans": len(scans), "epochs": len(outcome.history), "rate": schedule.learning_rate}
    verdict = {"kept_source": outcome.kept_source, "verdict": outcome.verdict}
    scores = [
        scan.score(outcome.model, full=run.scores_full, jaw=run.method in ("source", "distill")) for scan in scored
    ]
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
