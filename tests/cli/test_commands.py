import json
import re

import numpy as np
import pytest

from tests.cli.running import toothops, write_box
from tests.jaws import jaw, write_jaws
from tests.mesh.samples import files
from toothops.mesh import read_labelled, write_ply
from toothops.models import load_model


def test_info_shows_the_build_and_the_model():
    assert re.search(r"cpu instruction set +\w+.*shipped model +compact", toothops("info"), re.DOTALL)


def test_adapt_then_segment_then_evaluate(tmp_path):
    scans, model, results = tmp_path / "scans", tmp_path / "model", tmp_path / "results"
    write_jaws(scans, 1)
    toothops("adapt", scans, "-o", model, "--epochs", 1)
    toothops("segment", scans, "-o", results, "--model", model, "--method", "semantic")
    assert sorted(files(results)) == ["0_upper.json", "0_upper.ply", "0_upper.png"]
    content, mesh = json.loads((results / "0_upper.json").read_text()), jaw(0, "upper").mesh
    assert (content["id_patient"], content["jaw"]) == ("0", "upper")
    assert len(content["labels"]) == len(content["instances"]) == len(mesh.vertices)
    assert set(content["teeth"][0]) == {"fdi", "centroid", "confidence"}
    written = read_labelled(results / "0_upper.ply")
    assert written.face_labels.tolist() == content["face_labels"]
    assert (written.mesh.vertices == mesh.vertices).all()
    assert json.loads(toothops("evaluate", results, scans, "--json"))["mean"]["tooth_iou"] > 75


@pytest.mark.parametrize("preset", ["compact", "paper"])
def test_training_goes_on_past_a_bad_scan_and_its_model_can_be_used(tmp_path, preset):
    scans, model = tmp_path / "scans", tmp_path / "model"
    (scan,) = write_jaws(scans, 1)
    (scans / "empty.stl").touch()
    output = toothops(
        "train", "semantic", scans, "-o", model, "--preset", preset, "--epochs", 2, "--points", 256, status=1
    )
    assert "empty.stl: the file is empty" in output
    assert sorted(files(model)) == ["model.json", "semantic.safetensors"]
    toothops("segment", scan, "-o", tmp_path / "results", "--model", model, "--method", "semantic")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("segment missing.stl -o out", "missing.stl: no such file"),
        ("segment box.stl -o out --model .", "not a model folder"),
        ("segment box.stl -o out --device tpu", "'tpu' is not present"),
        ("segment box.stl -o box.stl", "File exists"),
        ("adapt box.stl -o out", "no usable scan"),
        ("adapt box.stl -o out --epochs 0", "epochs must be a positive number"),
        ("train semantic box.stl -o out", "no labels found"),
        ("train semantic box.stl -o out --validation 1", "validation share"),
    ],
)
def test_bad_input_gets_a_clear_error(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(write_box(tmp_path / "box.stl").parent)
    assert message in toothops(*arguments.split(), status=1)


def test_primary_teeth_count_as_no_class(tmp_path):
    scan = jaw(0, "upper")
    for label in (55, -1):
        write_ply(
            tmp_path / f"scans{label}/a.ply", scan.mesh, np.where(scan.face_labels == 15, label, scan.face_labels)
        )
        options = ("-o", tmp_path / f"model{label}", "--epochs", 1, "--points", 256)
        toothops("train", "semantic", tmp_path / f"scans{label}", *options)
    primary, unknown = (load_model(tmp_path / f"model{label}").source.priors for label in (55, -1))
    assert primary.equal(unknown)


def test_the_demo_scores_a_generated_jaw(tmp_path):
    shipped, adapted = map(float, re.findall(r"tooth IoU ([\d.]+\d)", toothops("demo", "-o", tmp_path)))
    assert min(shipped, adapted) > 75
    assert (tmp_path / "generated_upper.png").exists()
