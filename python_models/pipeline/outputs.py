"""Where the results of many scans go, so that nothing is overwritten unasked."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from python_models.pipeline.result import result_paths
from toothops.mesh import find_scans


def input_scans(paths: Sequence[Path], output: Path) -> list[Path]:
    """The scans in `paths`, without the earlier results in an output folder that lies inside one of them."""
    scans = find_scans(paths)
    output = output.resolve()
    if any(path.resolve().is_relative_to(output) for path in paths):
        return scans
    return [scan for scan in scans if not (scan.resolve().is_relative_to(output) and _is_result(scan))]


def _is_result(file: Path) -> bool:
    """Whether it is one of a result's three files, as far as their names tell."""
    siblings = result_paths(file.parent, file.stem)
    return file in siblings and all(map(Path.exists, siblings))


def result_folders(scans: Sequence[Path], output: Path) -> list[Path]:
    """`output` for each scan; but scans that share a name keep the folders that tell them apart."""
    groups: dict[str, list[Path]] = {}
    for scan in scans:
        groups.setdefault(scan.stem.casefold(), []).append(scan.parent.resolve())
    common = {stem: os.path.commonpath(folders) for stem, folders in groups.items()}
    folders = [output / scan.parent.resolve().relative_to(common[scan.stem.casefold()]) for scan in scans]
    uses = Counter((folder, scan.stem.casefold()) for folder, scan in zip(folders, scans, strict=True))
    return [
        folder / scan.suffix[1:] if uses[folder, scan.stem.casefold()] > 1 else folder
        for folder, scan in zip(folders, scans, strict=True)
    ]


class OutputGuard:
    """Never lets a result replace an input or its label file, and replaces an earlier result only if asked."""

    def __init__(self, scans: Sequence[Path], overwrite: bool) -> None:
        self.overwrite = overwrite
        beside = (scan.with_suffix(".json") for scan in scans)
        labels = [file for file in beside if file.exists() and not _is_result(file)]
        self.inputs = {file.resolve() for file in (*scans, *labels)}
        self.written: set[Path] = set()

    def claim(self, folder: Path, name: str) -> None:
        """Raises FileExistsError if the result may not be written."""
        targets = [path.resolve() for path in result_paths(folder, name)]
        if self.inputs.intersection(targets):
            raise FileExistsError(f"its result in {folder} would replace a scan or its labels; use another -o")
        if self.written.intersection(targets):
            raise FileExistsError(f"another scan's result is also named {folder / name}; rename one of them")
        if not self.overwrite and (existing := next(filter(Path.exists, targets), None)):
            raise FileExistsError(f"{existing} exists; use another -o, or replace it with --overwrite")
        self.written.update(targets)
