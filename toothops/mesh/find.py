"""Find scans on disk, and what their paths say about the jaw."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from toothops import fdi
from toothops.mesh.read import FORMAT_NAMES, PARSERS
from toothops.mesh.scan import AnyPath, ScanError


def find_scans(paths: AnyPath | Iterable[AnyPath]) -> list[Path]:
    """The given files and all scans under the given folders, sorted, each once.

    Raises ScanError for a path that does not exist and for a folder without scans.
    """
    scans: dict[Path, Path] = {}
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if not path.exists():
            raise ScanError(f"{path}: no such file or folder")
        found = find_files(path, PARSERS) if path.is_dir() else [path]
        if not found:
            raise ScanError(f"{path}: the folder holds no {FORMAT_NAMES} file")
        for scan in found:
            scans.setdefault(scan.parent.resolve() / scan.name, scan)
    if not scans:
        raise ScanError("no scan or folder was given")
    return sorted(scans.values())


def find_files(folder: Path, suffixes: Iterable[str]) -> list[Path]:
    """The files under `folder` with one of the lower-case suffixes, sorted. Hidden files and folders are skipped."""
    wanted = set(suffixes)
    return sorted(path for path in _walk(folder, set()) if path.suffix.lower() in wanted)


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    if folder.resolve() in visited:  # Links are followed, so they could form a loop.
        return
    visited.add(folder.resolve())
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise ScanError(f"{folder}: {error.strerror}") from error
    for entry in entries:
        if not entry.name.startswith(".") and entry.name != "__MACOSX":
            yield from _walk(entry, visited) if entry.is_dir() else [entry]


def named_jaw(path: AnyPath) -> fdi.Jaw | None:
    """The jaw in the file's name, or else in one of the two folders above it (Teeth3DS has `upper/ID/`)."""
    scan = Path(os.path.abspath(path))  # noqa: PTH100 (resolve() would replace a link's name with its target's)
    folders = (fdi.jaw_from_name(folder.name, abbreviations=False) for folder in scan.parents[:2])
    return fdi.jaw_from_name(scan.name) or next(filter(None, folders), None)
