"""Judging an adapted network without labels: by its agreement with the whole pipeline, which is better than it."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from python_models.pipeline.labelling import Recipe, label_faces
from python_models.pipeline.model import Model
from python_models.pipeline.predict import jaw_labels, own_probabilities
from python_models.training.adapt_scans import ClinicScan
from python_models.training.augment import mirror
from python_models.training.processes import spread
from python_models.training.scans import patient_of
from toothops import fdi
from toothops.mesh import Mesh
from toothops.mesh.sample import Surface
from toothops.metrics import tooth_iou

_HOLD_EVERY = 4


def network_labels(model: Model, posed: Mesh, jaw: fdi.Jaw) -> fdi.Labels:
    """What `segment --method semantic` gives."""
    return jaw_labels(jaw)[own_probabilities(model, posed, jaw).argmax(1).numpy()]


def hold_out(scans: Sequence[ClinicScan]) -> tuple[list[ClinicScan], list[ClinicScan]]:
    """Scans to learn from, and those of every fourth patient. If the names tell no patients apart, each scan is one."""
    names = [patient_of(scan.path) for scan in scans]
    patients = np.unique(np.array(names if len(set(names)) > 1 else range(len(scans))), return_inverse=True)[1]
    held = patients % _HOLD_EVERY == 1
    return list(compress(scans, ~held)), list(compress(scans, held))


def agreements(models: Sequence[Model], scans: Sequence[ClinicScan]) -> list[float]:
    """Each network's mean tooth IoU with the stored labels, in percent, on the scans and their mirror images."""

    def on_scan(scan: ClinicScan) -> list[list[float]]:
        views = (jaw := scan.labelled(), mirror(jaw))
        return [[tooth_iou(network_labels(one, view.mesh, scan.jaw), view.labels) for one in models] for view in views]

    return (100 * np.mean(list(spread(on_scan, scans)), (0, 1))).tolist()


def pipeline_agreements(models: Sequence[Model], scans: Sequence[ClinicScan]) -> list[float]:
    """The same for what `segment` gives by default, on the scans alone."""

    def on_scan(scan: ClinicScan) -> list[float]:
        jaw = scan.labelled()
        surface = Surface.of(jaw.mesh)
        labellings = (label_faces(one, jaw.mesh, surface, scan.jaw, Recipe()) for one in models)
        return [tooth_iou(labelling.face_labels, jaw.labels) for labelling in labellings]

    return (100 * np.mean(list(spread(on_scan, scans)), 0)).tolist()
