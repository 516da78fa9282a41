"""Judging an adapted network without labels: by its agreement with the whole pipeline, which is better than it."""

import math
from collections.abc import Sequence

import numpy as np

from python_models.pipeline.model import Model
from python_models.pipeline.predict import face_probabilities, jaw_labels
from python_models.training.adapt_scans import ClinicScan
from python_models.training.augment import jitter
from python_models.training.processes import spread
from python_models.training.scans import patient_of
from toothops import fdi
from toothops.mesh import Mesh
from toothops.metrics import tooth_iou

_HOLD_EVERY = 4
_LEAST_VIEWS = 12


def network_labels(model: Model, posed: Mesh, jaw: fdi.Jaw) -> fdi.Labels:
    """What `segment --method semantic` gives."""
    return jaw_labels(jaw)[face_probabilities(model.network, model.config, posed, jaw).argmax(1).numpy()]


def hold_out(scans: Sequence[ClinicScan]) -> tuple[list[ClinicScan], list[ClinicScan]]:
    """Scans to learn from, and those of every fourth patient. If the names tell no patients apart, each scan is one."""
    names = [patient_of(scan.path) for scan in scans]
    patients = np.unique(names, return_inverse=True)[1] if len(set(names)) > 1 else np.arange(len(scans))
    held = patients % _HOLD_EVERY == 1
    return [scans[index] for index in np.flatnonzero(~held)], [scans[index] for index in np.flatnonzero(held)]


def agreements(models: Sequence[Model], scans: Sequence[ClinicScan]) -> list[float]:
    """Each network's mean tooth IoU with the scans' stored labels, in percent.

    All see the same slightly warped views, since the labels were made from the source network's view of the originals.
    """

    def on_scan(index: int) -> np.ndarray:
        jaw, name = scans[index].labelled(), scans[index].jaw
        rngs = np.random.default_rng(index).spawn(math.ceil(_LEAST_VIEWS / len(scans)))
        views = (jitter(jaw, rng).mesh for rng in rngs)
        return np.mean(
            [[tooth_iou(network_labels(model, view, name), jaw.labels) for model in models] for view in views], 0
        )

    return (100 * np.mean(list(spread(on_scan, range(len(scans)))), 0)).tolist()
