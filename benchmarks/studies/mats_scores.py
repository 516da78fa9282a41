"""Scores of one model on a target's labelled scans, by the rules of `toothops evaluate`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from python_models.pipeline.locate import locate
from python_models.pipeline.model import Model
from python_models.pipeline.pose import Pose
from python_models.pipeline.segment import segment
from python_models.training.adapt_check import network_labels
from toothops import fdi, metrics
from toothops.mesh import LabelledScan, read_labelled
from toothops.mesh.labelled import labels_at


@dataclass(frozen=True)
class ScoredScan:
    """A labelled scan, and the pose that the source model finds for it without the labels."""

    path: Path
    truth: LabelledScan
    pose: Pose

    @staticmethod
    def of(path: Path, source: Model) -> "ScoredScan":
        truth = read_labelled(path)
        return ScoredScan(path, truth, locate(truth.mesh, source).pose)

    def score(self, model: Model, *, full: bool) -> dict[str, Any]:
        """Percentages. `types` has each true tooth's position in its quadrant and its IoU."""
        posed = self.pose.apply(self.truth.mesh)
        semantic, truth = self._paired(network_labels(model, posed, self.truth.jaw))
        scores: dict[str, Any] = {
            name: 100 * getattr(metrics, name)(semantic, truth) for name in ("tooth_iou", "dice", "accuracy")
        }
        scores["types"] = [
            (tooth % 10, 100 * metrics.tooth_iou(semantic, np.where((truth > 0) & (truth != tooth), 0, truth)))
            for tooth in np.intersect1d(truth, fdi.PERMANENT).tolist()
        ]
        if model.face_level:
            points_only = network_labels(replace(model, face_level=None), posed, self.truth.jaw)
            scores["without_face_level"] = 100 * metrics.tooth_iou(*self._paired(points_only))
        if full:
            result = segment(self.truth.mesh, model, self.truth.jaw)
            scores["full"] = 100 * metrics.tooth_iou(*self._paired(result.face_labels))
        return scores

    def _paired(self, face_labels: fdi.Labels) -> tuple[fdi.Labels, fdi.Labels]:
        """The prediction and the truth, at the level at which the truth was given."""
        truth = self.truth
        given = truth.face_labels if truth.level == "face" else truth.vertex_labels
        return labels_at(truth.mesh, {"face": face_labels}, truth.level), given


def summary(scores: list[dict[str, Any]]) -> dict[str, Any]:
    """Means over the scans, each scan's tooth IoU, and the mean IoU of the teeth at each position."""
    means = {name: round(float(np.mean([row[name] for row in scores])), 2) for name in scores[0] if name != "types"}
    positions, ious = np.array([tooth for row in scores for tooth in row["types"]]).T
    types = {str(int(position)): round(float(ious[positions == position].mean()), 2) for position in set(positions)}
    return means | {"types": dict(sorted(types.items())), "each": [round(row["tooth_iou"], 1) for row in scores]}
