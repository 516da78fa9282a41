"""Where the results of many scans go, so that nothing is overwritten unasked."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from python_models.pipeline.result_files import ResultFiles, is_result
from toothops.mesh import ScanError, find_scans
from toothops.mesh.label_json import label_file_beside


def input_scans(paths: Sequence[Path], output: Path) -> list[Path]:
    """The scans in `paths`. Earlier results under `output` are left out, unless they are named one by one."""
    named, output = {path.resolve() for path in paths}, output.resolve()
    scans = [
        scan
        for scan in find_scans(paths)
        if scan.resolve() in named or not (scan.resolve().is_relative_to(output) and is_result(scan))
    ]
    if not scans:
        raise ScanError(f"the only scans found are earlier results in {output}")
    return scans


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
    """Never lets a result replace an input, its label file or another scan's result, and an earlier one only if asked.

    It is made before anything is written, from all scans of the job, so each process of a job decides alike.
    """

    def __init__(self, scans: Sequence[Path], output: Path, *, overwrite: bool, html: bool) -> None:
        self.overwrite, self.html = overwrite, html
        labels = [file for file in map(label_file_beside, scans) if file and not is_result(file)]
        self.inputs = {file.resolve() for file in (*scans, *labels)}
        folders = result_folders(scans, output)
        self.results = {scan: ResultFiles(folder, scan.stem) for scan, folder in zip(scans, folders, strict=True)}
        self.first_claims = {_identity(self.results[scan]): scan for scan in reversed(scans)}

    def claim(self, scan: Path) -> ResultFiles:
        """Where the scan's result goes. Raises FileExistsError if it may not be written."""
        files = self.results[scan]
        targets = [path.resolve() for path in files.affected(self.html)]
        if self.inputs.intersection(targets):
            raise FileExistsError(f"its result in {files.folder} would replace a scan or its labels; use another -o")
        if (other := self.first_claims.get(_identity(files))) != scan:
            raise FileExistsError(f"the result of {other} is also named {files.path('')}; rename one of them")
        if not self.overwrite and (existing := next(filter(Path.exists, targets), None)):
            raise FileExistsError(f"{existing} exists; use another -o, or replace it with --overwrite")
        return files


def _identity(files: ResultFiles) -> Path:
    return files.folder.resolve() / files.name
