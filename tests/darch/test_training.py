from dataclasses import replace

import numpy as np
import pytest
import torch

from python_models.training.darch_examples import make_example, place
from tests.jaws import jaw, write_jaws
from toothops.mesh import ScanError, write_ply
from toothops.mesh.annotation import Annotation, read_annotation
from toothops.models import DArchConfig, Reporter, Schedule, load_model, train_darch

SMALL = DArchConfig(points=2048)
BRIEF = Schedule(epochs=2, learning_rate=1e-3, weight_decay=0.01, batch_size=1)


def train(data, folder, **options):
    return train_darch(data, folder, SMALL, BRIEF, model=load_model(device="cpu"), **options)


def test_a_run_interrupted_in_any_stage_resumes_to_the_same_weights(tmp_path):
    class CtrlC(Reporter):
        def note(self, text):
            if text.startswith("Epoch 1/"):
                raise KeyboardInterrupt

    scans, interruptions = write_jaws(tmp_path, 1), 0
    whole = train(scans, tmp_path / "whole")
    while not (tmp_path / "parts" / "model.json").exists():
        try:
            train(scans, tmp_path / "parts", resume=True, reporter=CtrlC())
        except KeyboardInterrupt:
            interruptions += 1
    assert interruptions == 4
    resumed = load_model(tmp_path / "parts", "cpu")
    torch.testing.assert_close(resumed.darch.state_dict(), whole.darch.state_dict())
    torch.testing.assert_close(resumed.network.state_dict(), load_model(device="cpu").network.state_dict())


def test_dropped_masks_do_not_reach_the_examples(tmp_path):
    """Thinning full labels gives what a file with only those masks gives, even beside wrong labels."""
    (path,) = write_jaws(tmp_path, 1)
    derived = place(path, "mm", 0.2, 0)
    assert derived.mask_count in (2, 3)
    other = tmp_path / "weak" / path.name
    write_ply(other, jaw(0, "upper").mesh, np.roll(jaw(0, "upper").face_labels, 500))
    read_annotation(path).thinned(0.2, np.random.default_rng(derived.seed)).write(other)
    given = place(other, "mm", 1.0, 0)
    for seed in range(6):
        first, second = (make_example(scan.load(), SMALL, np.random.default_rng(seed)) for scan in (derived, given))
        torch.testing.assert_close(vars(first), vars(second), atol=0, rtol=0)
        assert (first.ids > 0).sum() <= derived.mask_count


def test_centroids_and_masks_stay_together_and_in_order(tmp_path):
    annotation = place(write_jaws(tmp_path, 1)[0], "mm", 1.0, 0).load()
    for seed in range(4):
        rng = np.random.default_rng(seed)
        example = make_example(annotation, SMALL, rng).varied(rng)
        middles = torch.stack([example.features[example.teeth == tooth, :3].mean(0) for tooth in example.ids])
        assert (middles - example.centroids).norm(dim=1).median() < 1
        assert len(example.ids) < 12 or example.centroids[0, 0] < 0 < example.centroids[-1, 0]
        assert example.centroids.diff(dim=0).norm(dim=1).median() < 10


def test_a_kept_detector_does_not_change(tmp_path):
    before, after = (
        load_model(device="cpu").darch,
        train(write_jaws(tmp_path, 1), tmp_path / "m", keep="detector").darch,
    )
    torch.testing.assert_close(after.detector.state_dict(), before.detector.state_dict(), atol=0, rtol=0)
    assert not torch.allclose(after.segmentor.classifier.weight, before.segmentor.classifier.weight, atol=0.01)


def test_centroids_alone_cannot_train_a_segmentor(tmp_path):
    (path,) = write_jaws(tmp_path, 1, labelled=False)
    full = Annotation.of(jaw(0, "upper").mesh, jaw(0, "upper").face_labels)
    replace(full, face_teeth=0 * full.face_teeth).write(path)
    with pytest.raises(ValueError, match="no tooth of the training scans has a mask"):
        train(path, tmp_path / "model")


def test_centroids_in_another_frame_are_refused(tmp_path):
    (path,) = write_jaws(tmp_path, 1)
    full = read_annotation(path)
    replace(full, centroids=full.centroids / 10).write(path)
    with pytest.raises(ScanError, match="centroids do not lie in crowns"):
        place(path, "mm", 1.0, 0)
