"""A result made from a generated jaw's own labels, so that no network has to run."""

import numpy as np

from python_models.pipeline.result import Segmentation, Tooth
from toothops.mesh import Mesh


def true_result(scan, without=(), warnings=(), rotation=None):
    """The scan's teeth, except those in `without`. `rotation` takes the result's mesh back to the scan's frame."""
    rotation = np.eye(3) if rotation is None else rotation
    mesh = Mesh(scan.mesh.vertices @ rotation, scan.mesh.faces)
    labels = np.where(np.isin(scan.face_labels, without), 0, scan.face_labels)
    teeth = tuple(
        Tooth(number, tuple(mesh.face_centres()[labels == number].mean(axis=0)), 0.5 + number / 100)
        for number in np.unique(labels[labels > 0]).tolist()
    )
    return Segmentation(mesh, scan.jaw, labels, teeth, warnings, rotation)
