"""Turns results/darch.json into the tables of docs/darch-study.md."""

import json
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.report import ROOT, replace_block, table

RESULTS = Path(__file__).parent / "results" / "darch.json"
PAGE = ROOT / "docs" / "darch-study.md"
SOURCES = {"iosseg-test": "3D-IOSSeg test", "teeth3ds": "Teeth3DS", "meshs": "MeshS"}
BAD_IOU = 85

Rows = list[dict[str, Any]]


def mean(rows: Rows, case: str, score: str, digits: int = 1) -> str:
    return f"{fmean(row['scores'][case][score] for row in rows):.{digits}f}"


def count(rows: Rows, case: str, score: str) -> str:
    return f"{sum(row['scores'][case][score] for row in rows):.0f} of {len(rows)}"


def by_source(rows: Rows, case: str, score: str) -> list[str]:
    return [mean([row for row in rows if row["source"] == source], case, score) for source in SOURCES]


def cases(rows: Rows, group: str) -> list[tuple[str, str]]:
    """The key and the title of each case of a group."""
    return [(case, case.split(": ", 1)[1]) for case in rows[0]["scores"] if case.startswith(f"{group}: ")]


def forms(rows: Rows) -> str:
    return table(
        ["Scans", *SOURCES.values(), "Pose right", "Jaw right"],
        (
            [title, *by_source(rows, case, "tooth_iou"), count(rows, case, "pose"), count(rows, case, "jaw")]
            for case, title in cases(rows, "form")
        ),
    )


def additions(rows: Rows) -> str:
    return table(
        ["Step", *SOURCES.values(), "Instance IoU, all", "Boundary IoU, all"],
        (
            [
                title,
                *by_source(rows, case, "tooth_iou"),
                *(mean(rows, case, x) for x in ("instance_iou", "boundary_iou")),
            ]
            for case, title in cases(rows, "step")
        ),
    )


def detections(rows: Rows, group: str, scores: Sequence[tuple[str, str, int]]) -> str:
    return table(
        [group.capitalize(), *(title for _, title, _ in scores)],
        ([title, *(mean(rows, case, key, digits) for key, _, digits in scores)] for case, title in cases(rows, group)),
    )


def masks(rows: Rows) -> str:
    return table(
        ["Training", *SOURCES.values(), "All"],
        (
            [title, *by_source(rows, case, "instance_iou"), mean(rows, case, "instance_iou")]
            for case, title in cases(rows, "masks")
        ),
    )


def warnings(rows: Rows) -> str:
    lines = []
    for case, title in cases(rows, "form"):
        bad = [row for row in rows if row["scores"][case]["tooth_iou"] < BAD_IOU]
        good = [row for row in rows if row not in bad]
        lines.append([title, count(bad, case, "warned"), count(good, case, "warned")])
    return table(["Scans", f"Warned, of those under {BAD_IOU}", "Warned, of the rest"], lines)


def main() -> None:
    rows = json.loads(RESULTS.read_text())
    found = [("precision", "Precision", 1), ("recall", "Recall", 1), ("chamfer_mm", "Chamfer, mm", 2)]
    instance = ("instance_iou", "Instance IoU", 1)
    sections = {
        "Tooth IoU of `--method full`, in any pose": forms(rows),
        "What each step adds": additions(rows),
        "Warnings": warnings(rows),
        "Sampling of proposals": detections(rows, "sampling", [*found, instance]),
        "The arch": detections(rows, "arch", [("arch_mm", "Arch error, mm", 2), *found, instance]),
        "Instance IoU from full and weak annotation": masks(rows),
    }
    replace_block(PAGE, "\n".join(f"### {title}\n\n{text}" for title, text in sections.items()))


if __name__ == "__main__":
    main()
