"""Pair a folder of results with a folder of labelled scans, and score each pair."""

from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean

from python_models.pipeline.outputs import result_folders
from python_models.pipeline.report import Reporter
from toothops.mesh import ScanError, find_scans, read_labelled
from toothops.mesh.find import find_files
from toothops.mesh.label_json import read_label_file
from toothops.mesh.labelled import labels_at
from toothops.mesh.scan import blaming
from toothops.metrics import Scores, score

Percentages = dict[str, float]


@dataclass(frozen=True)
class Evaluation:
    """Scores and failures by the scan's path below the truth folder, and the JSON files that no scan claimed."""

    scans: dict[str, Percentages] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    unpaired: list[str] = field(default_factory=list)

    def mean(self) -> Percentages | None:
        """The mean over the scored scans."""
        rows = list(self.scans.values())
        return {metric: fmean(row[metric] for row in rows) for metric in rows[0]} if rows else None


def score_folders(predicted_dir: Path, truth_dir: Path, reporter: Reporter) -> Evaluation:
    """Score every scan under `truth_dir`; one failure does not stop the rest."""
    predicted_dir, truth_dir = predicted_dir.resolve(), truth_dir.resolve()
    # Where one folder lies inside the other, results must not pass for truth, nor truth for results.
    scans = _outside(find_scans(truth_dir), predicted_dir, truth_dir)
    results = _outside(find_files(predicted_dir, [".json"]), truth_dir, predicted_dir)
    if not scans:
        raise ScanError(f"{truth_dir}: its only scans are the results in {predicted_dir}")
    scans_by_stem, results_by_stem = _by_stem(scans), _by_stem(results)

    evaluation, paired = Evaluation(), set()
    for done, (scan, folder) in enumerate(zip(scans, result_folders(scans, predicted_dir), strict=True)):
        reporter.progress("Scoring", done, len(scans))
        name = scan.relative_to(truth_dir)
        namesakes = scans_by_stem[scan.stem]
        try:
            result = _pair(scan, folder, predicted_dir / name.parent, namesakes, results_by_stem[scan.stem])
            paired.add(result)
            scores = asdict(_score_scan(result, scan))
            evaluation.scans[name.as_posix()] = {metric: 100 * value for metric, value in scores.items()}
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


def _score_scan(result: Path, scan: Path) -> Scores:
    truth = read_labelled(scan)
    given = read_label_file(result, truth.mesh).labels
    if not given:
        raise ScanError(f"{result}: it holds neither 'labels' nor 'face_labels'")
    predicted = labels_at(truth.mesh, given, truth.level)
    with blaming(scan):
        if truth.level == "face":
            return score(predicted, truth.face_labels, truth.mesh.face_centres())
        return score(predicted, truth.vertex_labels, truth.mesh.vertices)
