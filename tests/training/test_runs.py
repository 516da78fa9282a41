from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from python_models.pipeline.model import WEIGHTS_FILE
from python_models.training.checkpoint import CHECKPOINT_FILE
from python_models.training.losses import segmentation_losses
from python_models.training.scans import PosedScan, patient_of, split_by_patient
from tests.jaws import jaw, write_jaws
from toothops import fdi
from toothops.mesh import ScanError, write_ply
from toothops.models import ModelError, Reporter, Schedule, SemanticConfig, adapt, load_model, train_semantic

SMALL = SemanticConfig(points=512)
BRIEF = Schedule(epochs=3, learning_rate=1e-3, weight_decay=0.01)


class CtrlC(Reporter):
    def progress(self, stage, done, total):
        if stage == "Training" and done == 1:
            raise KeyboardInterrupt


def run_training(scans, folder, schedule=BRIEF, **options):
    return train_semantic(scans, folder, SMALL, schedule, device="cpu", **options)


def run_adaptation(scans, folder, schedule=BRIEF, **options):
    return adapt(scans, folder, load_model(device="cpu"), replace(schedule, epochs=2), method="mats", **options)


@pytest.mark.parametrize("run", [run_training, run_adaptation])
def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, run):
    scans, whole, parts = write_jaws(tmp_path), tmp_path / "whole", tmp_path / "parts"
    run(scans, whole)
    with pytest.raises(KeyboardInterrupt):
        run(scans, parts, reporter=CtrlC())
    assert [file.name for file in parts.iterdir()] == [CHECKPOINT_FILE]
    with pytest.raises(ModelError, match="--resume"):
        run(scans, parts)
    run(scans, parts, resume=True)
    torch.testing.assert_close(load_model(parts).network.state_dict(), load_model(whole).network.state_dict())
    assert not (parts / CHECKPOINT_FILE).exists()
    with pytest.raises(ModelError, match="already holds a model"):
        run(scans, parts, resume=True)


def test_fine_tuning_starts_from_the_given_model(tmp_path):
    start, scans = load_model(device="cpu"), write_jaws(tmp_path, 1)
    tuned = run_training(scans, tmp_path / "model", replace(BRIEF, learning_rate=1e-6), start=start)
    torch.testing.assert_close(tuned.network.classifier.weight, start.network.classifier.weight, atol=1e-4, rtol=0)
    assert tuned.provenance[:-1] == start.provenance
    with pytest.raises(ValueError, match="has the preset compact, not paper"):
        train_semantic(scans, tmp_path / "other", SemanticConfig("paper"), start=start)


def test_only_the_same_run_resumes(tmp_path):
    scans, folder = write_jaws(tmp_path), tmp_path / "model"
    with pytest.raises(KeyboardInterrupt):
        run_training(scans, folder, reporter=CtrlC())
    with pytest.raises(ModelError, match="differs in: seed, scans"):
        run_training(scans[:1], folder, replace(BRIEF, seed=1), resume=True)
    (folder / CHECKPOINT_FILE).write_bytes(b"damaged")
    with pytest.raises(ModelError, match="checkpoint is damaged"):
        run_training(scans[:1], folder, resume=True)


def test_labels_of_the_wrong_side_are_not_learned(tmp_path):
    write_ply(tmp_path / "mirrored.ply", jaw().mesh, fdi.mirror(jaw().face_labels))
    with (
        pytest.warns(UserWarning, match="mirrored.ply: its left and right"),
        pytest.raises(ScanError, match="no usable"),
    ):
        run_training(tmp_path, tmp_path / "model")


def test_divergence_is_an_error_and_writes_no_model(tmp_path):
    with pytest.raises(ValueError, match="diverged"):
        run_training(write_jaws(tmp_path, 1), tmp_path / "model", replace(BRIEF, learning_rate=1e30))
    assert not (tmp_path / "model" / WEIGHTS_FILE).exists()


def test_unknown_points_count_in_no_loss():
    torch.manual_seed(0)
    logits, classes = torch.randn(2, 50, 33), torch.randint(33, (2, 50))
    classes[:, 30:] = fdi.UNKNOWN
    torch.testing.assert_close(
        segmentation_losses(logits, classes), segmentation_losses(logits[:, :30], classes[:, :30])
    )


@pytest.mark.parametrize(
    ("upper", "lower"),
    [
        ("007_U.ply", "007_L.ply"),
        ("upper/01A6_upper.obj", "lower/01A6_lower.obj"),
        ("p1/UpperJawScan.stl", "p1/LowerJawScan.stl"),
        ("3_up.vtp", "3_down.vtp"),
    ],
)
def test_both_jaws_belong_to_one_patient(upper, lower):
    assert patient_of(Path(upper)) == patient_of(Path(lower)) != patient_of(Path("p2", "UpperJawScan.stl"))


def test_the_split_keeps_patients_apart():
    scans = [PosedScan(Path(f"{patient}_{name}.ply"), None, name) for patient in range(10) for name in fdi.JAWS]
    training, validation = ([scan.path.stem[0] for scan in part] for part in split_by_patient(scans, 0.3, seed=0))
    assert (len(training), len(validation)) == (14, 6)
    assert not np.isin(validation, training).any()
