"""Pair a folder of results with a folder of labelled scans, and score each pair."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from python_models.pipeline.outputs import result_folders
from python_models.pipeline.report import Reporter
from python_models.pipeline.scan_scores import ScanScores, score_scan
from toothops.mesh import ScanError, find_scans
from toothops.mesh.find import find_files
from toothops.mesh.split_list import listed_scans


@dataclass(frozen=True)
class Evaluation:
    """Scores and failures by the scan's path below the truth folder, and the JSON files that no scan claimed."""

    scans: dict[str, ScanScores] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    unpaired: list[str] = field(default_factory=list)

    def mean(self) -> ScanScores | None:
        """The mean over the scored scans. A result without teeth has no distance, and is left out of that mean."""
        rows = list(self.scans.values())
        return {metric: _mean([row[metric] for row in rows]) for metric in rows[0]} if rows else None


def _mean(values: list[float | None]) -> float | None:
    given = [value for value in values if value is not None]
    return fmean(given) if given else None


def score_folders(
    predicted_dir: Path, truth_dir: Path, reporter: Reporter, lists: Sequence[Path] = (), units: str | None = None
) -> Evaluation:
    """Score every scan under `truth_dir`, or those that the split `lists` name. One failure does not stop the rest."""
    predicted_dir, truth_dir = predicted_dir.resolve(), truth_dir.resolve()
    # Where one folder lies inside the other, results must not pass for truth, nor truth for results.
    scans = _outside(find_scans(truth_dir), predicted_dir, truth_dir)
    results = _outside(find_files(predicted_dir, [".json"]), truth_dir, predicted_dir)
    if not scans:
        raise ScanError(f"{truth_dir}: its only scans are the results in {predicted_dir}")
    scans_by_stem, results_by_stem = _by_stem(scans), _by_stem(results)
    scans = listed_scans(scans, lists)

    evaluation, paired = Evaluation(), set()
    for done, (scan, folder) in enumerate(zip(scans, result_folders(scans, predicted_dir), strict=True)):
        reporter.progress("Scoring", done, len(scans))
        name = scan.relative_to(truth_dir)
        namesakes = scans_by_stem[scan.stem]
        try:
            result = _pair(scan, folder, predicted_dir / name.parent, namesakes, results_by_stem[scan.stem])
            paired.add(result)
            evaluation.scans[name.as_posix()] = score_scan(result, scan, units)
        except ScanError as error:
            evaluation.failed[name.as_posix()] = str(error)
            reporter.failure(str(error))
    evaluation.unpaired.extend(path.relative_to(predicted_dir).as_posix() for path in results if path not in paired)
    return evaluation


def _outside(paths: list[Path], inner: Path, outer: Path) -> list[Path]:
    return [path for path in paths if inner not in path.parents] if outer in inner.parents else paths


def _by_stem(paths: list[Path]) -> defaultdict[str, list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        groups[path.stem].append(path)
    return groups


def _pair(scan: Path, written: Path, mirrored: Path, namesakes: list[Path], results: list[Path]) -> Path:
    """The result of the scan's name; if names repeat, the one in the same subfolder or where `segment` puts it."""
    if not results:
        raise ScanError(f"{scan}: there is no prediction {scan.stem}.json")
    if len(namesakes) == len(results) == 1:
        return results[0]
    alone_in_folder = sum(other.parent == scan.parent for other in namesakes) == 1
    results = [path for path in results if path.parent == written or (alone_in_folder and path.parent == mirrored)]
    if len(results) != 1:
        raise ScanError(
            f"{scan}: several scans or predictions are named {scan.stem}, and not exactly one of them is in {written}"
        )
    return results[0]
