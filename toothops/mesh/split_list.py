"""Split lists: text files that choose among scans, one name a line."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath

from toothops.mesh.read import read_limited
from toothops.mesh.scan import blaming

LIST_SUFFIX = ".txt"
MAX_LIST_BYTES = 2**24


def listed_scans(scans: Sequence[Path], lists: Iterable[Path]) -> list[Path]:
    """The `scans` that any of the lists names, in their given order; all of them if there is no list.

    Raises ScanError unless each line names exactly one: a score or a model from part of a split would pass for the
    split's own.
    """
    lists = list(lists)
    if not lists:
        return list(scans)
    by_name = defaultdict(list)
    for scan in scans:
        for name in {scan.name, scan.stem}:
            by_name[_folded(name)].append(scan)
    chosen: set[Path] = set()
    for path in lists:
        with blaming(path):
            chosen.update(_named(_read_lines(path), by_name))
    return [scan for scan in scans if scan in chosen]


def _read_lines(path: Path) -> list[str]:
    lines = read_limited(path, MAX_LIST_BYTES).decode("utf-8-sig", errors="replace").splitlines()
    entries = [entry for line in lines if (entry := line.strip().strip('"')) and not entry.startswith("#")]
    if not entries:
        raise ValueError("the split list names no scan")
    if "\0" in entries[0]:
        raise ValueError("a split list must be saved as UTF-8 text")
    return entries


def _named(entries: list[str], by_name: dict[str, list[Path]]) -> list[Path]:
    found, missing = [], []
    for entry in entries:
        *folders, name = PureWindowsPath(_folded(entry)).parts or [""]  # It splits at either kind of slash.
        matches = [scan for scan in by_name.get(name, []) if _lies_in(scan, folders)]
        if len(matches) > 1:
            raise ValueError(
                f"{entry!r} names both {matches[0]} and {matches[1]}; give a narrower folder or a fuller name"
            )
        found += matches
        if not matches:
            missing.append(entry)
    if missing:
        raise ValueError(
            f"{len(missing):,} of the {len(entries):,} names in this split list match no scan, such as "
            f"{missing[0][:80]!r}"
        )
    return found


def _folded(name: str) -> str:
    """Without letter case, and with accents stored one way: macOS stores them apart from their letters."""
    return unicodedata.normalize("NFC", name).casefold()


def _lies_in(scan: Path, folders: list[str]) -> bool:
    """Whether the scan's folder ends in these."""
    return not folders or list(PureWindowsPath(_folded(str(scan.absolute().parent))).parts[-len(folders) :]) == folders
