import json
import re
import subprocess
import sys

import pytest
import trimesh
from typer.testing import CliRunner

from python_models.cli import app
from tests.jaws import jaw, write_jaws
from toothops.mesh import read_labelled


def toothops(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def write_box(path):
    """A valid mesh that is answered at once, with no teeth."""
    path.parent.mkdir(parents=True, exist_ok=True)
    trimesh.creation.box((30, 30, 30)).export(path)
    return path


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.*")}


def test_help_does_not_load_torch():
    script = "import sys, python_models.cli; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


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


def test_one_bad_scan_stops_no_other(tmp_path):
    write_box(tmp_path / "scans" / "b.stl")
    (tmp_path / "scans" / "[red]a\x1b.ply").write_text("not a mesh")
    output = toothops("segment", tmp_path / "scans", "-o", tmp_path / "results", status=1)
    assert "[red]a\\x1b.ply" in output
    assert "No teeth were found" in output
    assert sorted(files(tmp_path / "results")) == ["b.json", "b.ply", "b.png"]


def test_scans_of_one_name_get_separate_results(tmp_path):
    for name in ("p1/scan.stl", "p1/scan.obj", "p2/scan.stl"):
        write_box(tmp_path / "scans" / name)
    toothops("segment", tmp_path / "scans", "-o", tmp_path / "results")
    written = sorted(name for name in files(tmp_path / "results") if name.endswith(".json"))
    assert written == ["p1/obj/scan.json", "p1/stl/scan.json", "p2/scan.json"]


def test_inputs_and_label_files_are_never_replaced(tmp_path):
    write_box(tmp_path / "a.ply")
    write_box(tmp_path / "b.obj").with_suffix(".json").write_text('{"labels": []}')
    before = files(tmp_path)
    assert "2 of the scans failed" in toothops("segment", tmp_path, "-o", tmp_path, "--overwrite", status=1)
    assert files(tmp_path) == before


def test_results_are_replaced_only_when_asked_and_are_not_taken_for_scans(tmp_path):
    write_box(tmp_path / "a.stl")
    command = ("segment", tmp_path, "-o", tmp_path / "results")
    toothops(*command)
    assert "--overwrite" in toothops(*command, status=1)
    toothops(*command, "--overwrite")
    assert sorted(files(tmp_path / "results")) == ["a.json", "a.ply", "a.png"]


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


def test_the_demo_scores_a_generated_jaw(tmp_path):
    shipped, adapted = map(float, re.findall(r"tooth IoU ([\d.]+\d)", toothops("demo", "-o", tmp_path)))
    assert min(shipped, adapted) > 75
    assert (tmp_path / "generated_upper.png").exists()
