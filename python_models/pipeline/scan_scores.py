"""Every score of one result file against its labelled scan."""

import math
from dataclasses import asdict
from pathlib import Path

import numpy as np

from python_models.pipeline.units import MILLIMETRES, plausible_units
from toothops import fdi, metrics
from toothops.mesh import Mesh, ScanError
from toothops.mesh.json_file import json_numbers
from toothops.mesh.label_json import LabelFile, read_label_file
from toothops.mesh.labelled import labels_at, read_with_label_file
from toothops.mesh.scan import blaming
from toothops.metrics.arguments import checked_instances

ScanScores = dict[str, float | None]


def score_scan(result: Path, scan: Path, units: str | None = None) -> ScanScores:
    """Percentages, and `chamfer_mm` in millimetres: None if the result has no teeth. Raises ScanError."""
    truth, beside = read_with_label_file(scan)
    mesh, given = truth.mesh, read_label_file(result, truth.mesh)
    if not given.labels:
        raise ScanError(f"{result}: it holds neither 'labels' nor 'face_labels'")
    millimetres = MILLIMETRES[units or plausible_units(mesh) or "mm"]
    vertices, vertex_labels = mesh.vertices * millimetres, labels_at(mesh, given.labels, "vertex")
    instances, true_instances = _instances(given, mesh), _instances(beside, mesh)
    if truth.level == "face":  # Files hold instances only per vertex, so here each number is one tooth.
        points, true_labels = mesh.face_centres() * millimetres, truth.face_labels
        labels = labels_at(mesh, given.labels, "face")
        teeth, true_teeth = labels, true_labels
    else:
        points, labels, true_labels = vertices, vertex_labels, truth.vertex_labels
        teeth, true_teeth = _teeth(labels, instances), _teeth(true_labels, true_instances)

    with blaming(scan):
        shares = asdict(metrics.score(labels, true_labels, points))
        known = true_labels != fdi.UNKNOWN
        found, actual = (metrics.instance_centroids(ids[known], points[known]) for ids in (teeth, true_teeth))
        centroids = metrics.centroid_scores(found, actual)
        shares |= {
            "instance_iou": metrics.instance_iou(teeth, true_teeth),
            "centroid_precision": centroids.precision,
            "centroid_recall": centroids.recall,
        }
        shares |= asdict(
            metrics.challenge_scores(vertex_labels, truth.vertex_labels, vertices, instances, true_instances)
        )
    distance = centroids.chamfer_mm if math.isfinite(centroids.chamfer_mm) else None
    return {**{name: 100 * share for name, share in shares.items()}, "chamfer_mm": distance}


def _teeth(labels: fdi.Labels, instances: fdi.Labels | None) -> fdi.Labels:
    return labels if instances is None else np.where(labels == fdi.UNKNOWN, fdi.UNKNOWN, instances)


def _instances(file: LabelFile, mesh: Mesh) -> fdi.Labels | None:
    """The instance of each vertex, if the file holds them."""
    if file.instances is None:
        return None
    with blaming(file.path):
        instances = checked_instances(json_numbers(file.instances, "'instances'"))
        if len(instances) != len(mesh.vertices):
            raise ValueError(f"{len(instances)} instances for a mesh of {len(mesh.vertices)} vertices")
    return instances
