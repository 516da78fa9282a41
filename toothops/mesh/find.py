"""Find scans on disk, and what their paths say about the jaw."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from toothops import fdi
from toothops.mesh.read import FORMAT_NAMES, FORMATS, starts_with
from toothops.mesh.scan import AnyPath, ScanError, blaming
from toothops.mesh.split_list import LIST_SUFFIX, listed_scans
from toothops.mesh.write import RESULT_PLY_START

TOOTH_FOLDER_SUFFIX = ".teeth"  # `segment` writes single teeth there, which are no scans.


def find_scans(paths: AnyPath | Iterable[AnyPath]) -> list[Path]:
    """The given files and all scans under the given folders, sorted, each once.

    Any `.txt` files among the paths are split lists, and only the scans that they name are kept.
    Raises ScanError for a path that does not exist, a folder without scans and a listed name without its scan.
    """
    scans: dict[tuple[str, str], Path] = {}
    lists = []
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if not path.exists():
            raise ScanError(f"{path}: no such file or folder")
        if path.suffix.lower() == LIST_SUFFIX and not path.is_dir():
            lists.append(path)
            continue
        found = _without_results(find_files(path, FORMATS)) if path.is_dir() else [path]
        if not found:
            raise ScanError(f"{path}: the folder holds no {FORMAT_NAMES} file")
        for scan in found:
            scans.setdefault((os.path.realpath(scan.parent), scan.name), scan)
    if lists and not scans:
        raise ScanError(f"{lists[0]}: a split list chooses among scans; give the folder that holds them as well")
    if not scans:
        raise ScanError("no scan or folder was given")
    return listed_scans(sorted(scans.values()), lists)


def is_result_mesh(file: Path) -> bool:
    """Whether `segment` wrote this mesh."""
    return file.suffix == ".ply" and starts_with(file, RESULT_PLY_START.encode())


def _without_results(meshes: list[Path]) -> list[Path]:
    """A result found together with its scan is no second scan, and its labels are no truth."""
    uses = Counter(mesh.stem for mesh in meshes)
    results = {mesh for mesh in meshes if uses[mesh.stem] > 1 and is_result_mesh(mesh)}
    scanned = {mesh.stem for mesh in meshes if mesh not in results}
    return [mesh for mesh in meshes if mesh not in results or mesh.stem not in scanned]


def find_files(folder: Path, suffixes: Iterable[str]) -> list[Path]:
    """The files under `folder` with one of the lower-case suffixes, sorted. Hidden files and folders are skipped."""
    return [Path(file) for file in _walk(folder, tuple(suffixes), set())]


def _walk(folder: AnyPath, suffixes: tuple[str, ...], visited: set[str]) -> Iterator[str]:
    with blaming(folder):
        if (real := os.path.realpath(folder)) in visited:  # Links are followed, so they could form a loop.
            return
        visited.add(real)
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith(".") or entry.name == "__MACOSX" or entry.name.endswith(TOOTH_FOLDER_SUFFIX):
            continue
        # A broken or circular link passes for a file, and then fails alone.
        if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():  # noqa: PTH112
            yield from _walk(entry.path, suffixes, visited)
        elif entry.name.lower().endswith(suffixes):
            yield entry.path


def named_jaw(path: AnyPath) -> fdi.Jaw | None:
    """The jaw in the file's name, or else in one of the two folders above it (Teeth3DS has `upper/ID/`)."""
    scan = Path(os.path.abspath(path))  # noqa: PTH100 (resolve() would replace a link's name with its target's)
    folders = (fdi.jaw_from_name(folder.name, abbreviations=False) for folder in scan.parents[:2])
    return fdi.jaw_from_name(scan.name) or next(filter(None, folders), None)
