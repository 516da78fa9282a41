"""What a stage found, and the file that gathers it."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import csrc.ninja_build

MOST_FAILURES = 30  # in the file; the logs have them all
ROW_STAGES = ("timings", "peers")


@dataclass
class Outcome:
    passed: int = 0
    skipped: int = 0
    failures: list[str] = field(default_factory=list)
    out_of_time: bool = False
    not_run: int = 0
    rows: list[dict[str, Any]] = field(default_factory=list)
    machine: dict[str, Any] = field(default_factory=dict)

    @property
    def status(self) -> str:
        if self.failures:
            return "failed"
        if self.out_of_time:
            return "out of time"
        return "passed" if self.passed else "ran nothing"


def without_paths(text: str) -> str:
    """Cuts every absolute path down to its last part."""
    return re.sub(r"(?<![\w.])(?:/[^/\s'\":]+)+/", "", text)


def _sources_digest() -> str:
    """Tells whether stages that ran at different times saw the same kernels."""
    files = sorted(path for path in csrc.ninja_build.CSRC.rglob("*") if path.suffix in (".cu", ".cuh", ".h", ".cpp"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:12]


class Results:
    """A stage replaces its own earlier entries, and nothing else."""

    def __init__(self, path: Path, machine: dict[str, str], *, dry_run: bool) -> None:
        self.path = path
        self.data: dict[str, Any] = {"dry_run": dry_run, "machine": machine, "stages": {}, "rows": [], "sweep": []}
        if path.exists():
            try:
                earlier = json.loads(path.read_text())
                same = earlier.keys() == self.data.keys() and earlier["dry_run"] == dry_run
            except (ValueError, AttributeError):
                same = False
            if not (same and machine.items() <= earlier["machine"].items()):
                kind = "a dry run" if dry_run else f"a run on this {machine['name']}"
                raise ValueError(f"{path} does not hold {kind}, and is left as it is. Name another with --results.")
            self.data = earlier
        path.parent.mkdir(parents=True, exist_ok=True)
        self._save()

    def record(self, stage: str, outcome: Outcome, seconds: float) -> str:
        """Saves the outcome, and returns its summary."""
        status = "rehearsed" if self.data["dry_run"] and outcome.status == "passed" else outcome.status
        counts = {
            "passed": outcome.passed,
            "failed": len(outcome.failures),
            "skipped": outcome.skipped,
            "not_run": outcome.not_run,
        }
        failures = [without_paths(failure) for failure in outcome.failures[:MOST_FAILURES]]
        self.data["stages"][stage] = {
            "status": status,
            **counts,
            "seconds": round(seconds, 1),
            "ended": datetime.now(UTC).isoformat(timespec="seconds"),
            "sources": _sources_digest(),
            "failures": failures,
        }
        self.data["machine"] |= outcome.machine
        if stage == "sweep":
            self.data["sweep"] = outcome.rows
        elif stage in ROW_STAGES:
            others = [row for row in self.data["rows"] if row["stage"] != stage]
            rows = others + [row | {"stage": stage} for row in outcome.rows]
            self.data["rows"] = sorted(rows, key=lambda row: ROW_STAGES.index(row["stage"]))
        self._save()
        numbers = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items() if count)
        lines = [f"{stage:<10} {status:<12} {seconds:4.0f} s  {numbers}"]
        return "\n    ".join(lines + [failure.replace("\n", " | ")[:300] for failure in failures[:3]])

    def _save(self) -> None:
        """A line an entry, for readable diffs. The swap keeps the file whole if the run is killed."""

        def lines(value: Any) -> str:
            if isinstance(value, list):
                return "[\n" + ",\n".join(map(json.dumps, value)) + "\n]"
            return json.dumps(value, indent=1)

        draft = self.path.with_name(f".{self.path.name}.draft")
        draft.write_text("{" + ",\n".join(f'"{key}": {lines(value)}' for key, value in self.data.items()) + "}\n")
        draft.replace(self.path)
