"""A run's file: the machine, and a row for each case and contender."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Row = dict[str, Any]


def write(path: Path, machine: dict[str, Any], rows: Iterable[Row]) -> None:
    lines = ",\n".join(map(json.dumps, rows))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'{{"machine": {json.dumps(machine)},\n"rows": [\n{lines}\n]}}\n')


def read_for_merging(path: Path, machine: dict[str, Any]) -> dict[str, Any]:
    earlier: dict[str, Any] = json.loads(path.read_text())
    if differing := [key for key, value in machine.items() if earlier["machine"].get(key) != value]:
        raise ValueError(f"{path} comes from a run with another {', '.join(differing)}")
    return earlier


def by_case(rows: Iterable[Row]) -> dict[tuple[str, str], list[Row]]:
    cases: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        cases.setdefault((row["work"], row["case"]), []).append(row)
    return cases


def merged(earlier: Iterable[Row], later: Iterable[Row]) -> list[Row]:
    """Only a ratio from one run counts, so a case is replaced whole, and only if none of its contenders is missing."""
    cases = by_case(earlier)
    for case, rows in by_case(later).items():
        if {row["contender"] for row in rows} >= {row["contender"] for row in cases.get(case, [])}:
            cases[case] = rows
    return [row for rows in cases.values() for row in rows]
