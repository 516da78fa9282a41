"""The DArch and pipeline study: python -m benchmarks.studies.darch DATA --full MODEL --weak MODEL."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.studies import awkward, darch_tables
from benchmarks.studies.mats_data import trusted_scans
from python_models.darch import DArchConfig
from python_models.darch.arch import arch_through
from python_models.pipeline.clouds import Region
from python_models.pipeline.instances import Survey
from python_models.pipeline.labelling import METHODS, Recipe, label_faces
from python_models.pipeline.locate import Placement, locate
from python_models.pipeline.model import Model, load_model
from python_models.pipeline.segment import segment
from python_models.training.augment import LabelledJaw
from python_models.training.darch_examples import along_arch
from toothops import metrics
from toothops.mesh import LabelledScan, atomic_write, read_labelled
from toothops.mesh.annotation import Annotation
from toothops.mesh.labelled import labels_at
from toothops.mesh.sample import Surface

DETECTIONS: dict[str, dict[str, Any]] = {
    "sampling: FPS, 20": {"sampling": "fps", "proposals": 20},
    "sampling: FPS, 30": {"sampling": "fps", "proposals": 30},
    "sampling: FPS, 64": {"sampling": "fps"},
    "sampling: FPS, 128": {"sampling": "fps", "proposals": 128},
    "sampling: Arch-aware, 20": {"proposals": 20},
    "sampling: Arch-aware, 30": {"proposals": 30},
    "sampling: Arch-aware, 64 (default)": {},
    "arch: Direct": {"arch": "direct", "proposals": 32},
    "arch: Coarse": {"arch": "coarse", "proposals": 32},
    "arch: Refined": {"proposals": 32},
}
ADDITIONS = {
    "`semantic`": METHODS["semantic"],
    "DArch's instances, each numbered by its majority": replace(METHODS["darch"], path=False),
    "Numbered along the arch: `darch`": METHODS["darch"],
    "Joined with the semantic network": Recipe(islands=False, cut=False),
    "Islands removed": Recipe(cut=False),
    "Borders cut: `full`": METHODS["full"],
    "`full` without DArch": Recipe(darch=False),
}


@dataclass(frozen=True)
class Case:
    """A test scan, rotated at random. Its labels serve only to score."""

    truth: LabelledScan
    shipped: Model

    @cached_property
    def placement(self) -> Placement:
        return locate(self.truth.mesh, self.shipped)

    def scores(self, face_labels: np.ndarray) -> dict[str, float]:
        truth = self.truth
        by_face = truth.level == "face"
        found, given = labels_at(truth.mesh, {"face": face_labels}, truth.level), truth.vertex_labels
        given, points = (truth.face_labels, truth.mesh.face_centres()) if by_face else (given, truth.mesh.vertices)
        return {
            "tooth_iou": 100 * metrics.tooth_iou(found, given),
            "instance_iou": 100 * metrics.instance_iou(found, given),
            "boundary_iou": 100 * metrics.boundary_iou(found, given, points),
        }

    def additions(self) -> Iterator[tuple[str, dict[str, float]]]:
        posed = self.placement.pose.apply(self.truth.mesh)
        for name, recipe in ADDITIONS.items():
            labelling = label_faces(self.shipped, posed, Surface.of(posed), self.placement.jaw, recipe)
            yield f"step: {name}", self.scores(labelling.face_labels)

    def darch_alone(self, model: Model, **choices: Any) -> dict[str, float]:
        """Detection and instances, with no part played by the semantic network but the pose."""
        darch, pose = model.required_darch(), self.placement.pose
        darch.config = DArchConfig(**choices)
        region = Region(pose.apply(self.truth.mesh), darch.config)
        survey = Survey.of(darch, region)
        centroids = pose.move(Annotation.of(self.truth.mesh, self.truth.face_labels).centroids)
        found = metrics.centroid_scores(survey.centroids.numpy(), centroids)
        with torch.no_grad():
            arch = getattr(darch.detector.arch(survey.votes.positions, survey.votes.features), darch.config.arch)[0]
        true_arch = arch_through(torch.from_numpy(centroids[along_arch(centroids)]).float())
        instances = region.to_faces(survey.cloud, survey.with_gingiva(survey.instances())).argmax(1).numpy()
        return {
            "precision": 100 * found.precision,
            "recall": 100 * found.recall,
            "chamfer_mm": found.chamfer_mm,
            "arch_mm": float((arch.cpu() - true_arch).norm(dim=1).mean()),
            "instance_iou": 100 * metrics.instance_iou(instances, self.truth.face_labels),
        }

    def as_given(self, jaw: LabelledJaw) -> dict[str, float]:
        """What `segment` makes of this form of the scan, with the jaw not named."""
        result = segment(jaw.mesh, self.shipped)
        return {
            "tooth_iou": 100 * metrics.tooth_iou(result.face_labels, jaw.labels),
            "pose": awkward.pose_is_right(result.rotation, jaw),
            "jaw": result.jaw == self.truth.jaw,
            "warned": sum("unsure" in warning or "No teeth" in warning for warning in result.warnings) > 0,
        }

    def forms(self, rng: np.random.Generator) -> Iterator[tuple[str, dict[str, float]]]:
        jaw = LabelledJaw(self.truth.mesh, self.truth.face_labels)
        damaged = awkward.damaged(self.truth, rng)
        yield "form: Rotated", self.as_given(jaw)
        yield (
            "form: Three teeth out, a base, inward normals",
            self.as_given(replace(damaged, mesh=awkward.rotated(damaged.mesh, rng))),
        )
        yield "form: Subdivided 16 times", self.as_given(awkward.subdivided(awkward.subdivided(jaw)))


def measure(case: Case, full: Model, weak: Model, rng: np.random.Generator) -> dict[str, dict[str, float]]:
    rows = dict(case.forms(rng)) | dict(case.additions())
    rows |= {name: case.darch_alone(full, **choices) for name, choices in DETECTIONS.items()}
    models = {"20% of the masks": weak, "All masks": full, "All masks, then more scans: shipped": case.shipped}
    return rows | {f"masks: {name}": case.darch_alone(model) for name, model in models.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"holds {', '.join(darch_tables.SOURCES)}")
    parser.add_argument("--full", type=Path, required=True, help="a model trained on every mask")
    parser.add_argument("--weak", type=Path, required=True, help="the same, trained on 20%% of them")
    arguments = parser.parse_args()
    shipped, full, weak = load_model(), load_model(arguments.full), load_model(arguments.weak)
    rows = []
    for source in darch_tables.SOURCES:
        for number, path in enumerate(trusted_scans(arguments.data / source)):
            truth, rng = read_labelled(path), np.random.default_rng(number)
            case = Case(replace(truth, mesh=awkward.rotated(truth.mesh, rng)), shipped)
            scores = measure(case, full, weak, rng)
            rounded = {name: {key: round(float(x), 2) for key, x in row.items()} for name, row in scores.items()}
            rows.append(json.dumps({"source": source, "scan": path.stem, "scores": rounded}))
            print(f"{source} {path.stem}: tooth IoU {rounded['form: Rotated']['tooth_iou']}", flush=True)
    atomic_write(darch_tables.RESULTS, ("[\n" + ",\n".join(rows) + "\n]\n").encode())
    darch_tables.main()


if __name__ == "__main__":
    main()
