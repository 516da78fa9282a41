import json

import numpy as np
import pytest
from typer.testing import CliRunner

from python_models.cli import app
from tests.mesh.samples import obj, ply, saved, small_jaw
from tests.pipeline.results import true_result

TRUTH = ply(face_data={"label": [11, 12]})
RIGHT, HALF_RIGHT = {"face_labels": [11, 12]}, {"face_labels": [11, 0]}


@pytest.fixture
def run(tmp_path):
    def run(files, *options, predicted="out", truth="truth"):
        for name, content in files.items():
            saved(tmp_path / name, content)
        return CliRunner().invoke(app, ["evaluate", str(tmp_path / predicted), str(tmp_path / truth), *options])

    return run


def ious(result):
    return {name: scores["tooth_iou"] for name, scores in json.loads(result.stdout)["scans"].items()}


def test_each_scan_is_scored_at_the_level_of_its_truth(run):
    both_levels = {"labels": [11, 11, 11, 0], "face_labels": [11, 12]}
    files = {"truth/a.ply": TRUTH, "truth/deep/b.obj": obj(), "truth/deep/b.json": {"labels": [11, 11, 0, 0]}}
    files |= {"truth/c.ply": TRUTH, "out/c.json": {"labels": [11, 11, 11, 0]}}
    result = run(files | {"out/a.json": both_levels, "out/b.json": both_levels}, "--json")
    assert result.exit_code == 0
    assert ious(result) == pytest.approx({"a.ply": 100, "deep/b.obj": 200 / 3, "c.ply": 25})
    assert json.loads(result.stdout)["mean"]["tooth_iou"] == pytest.approx((125 + 200 / 3) / 3)


def test_every_failure_is_named_and_the_rest_are_scored(run):
    files = {f"truth/{name}.ply": TRUTH for name in ("good", "absent", "short", "blank")} | {"truth/bad.ply": "ply"}
    files |= {f"out/{name}.json": RIGHT for name in ("good", "bad", "extra")}
    result = run(files | {"out/short.json": {"face_labels": [11]}, "out/blank.json": {"teeth": []}}, "--json")
    assert result.exit_code == 1
    assert ious(result) == {"good.ply": 100}
    assert set(json.loads(result.stdout)["failed"]) == {"absent.ply", "short.ply", "blank.ply", "bad.ply"}
    for text in ("no prediction absent.json", "1 labels for a mesh of 2 faces", "extra.json", "4 of the scans failed"):
        assert text in result.stderr


def test_repeated_names_pair_by_subfolder_or_fail(run):
    files = {f"truth/{patient}/a.ply": TRUTH for patient in "pqr"}
    result = run(files | {"out/p/a.json": RIGHT, "out/q/a.json": HALF_RIGHT}, "--json")
    assert ious(result) == {"p/a.ply": 100, "q/a.ply": 50}
    assert result.exit_code == 1 and "several scans" in result.stderr


def test_repeated_names_pair_with_the_folders_that_segment_writes(run):
    files = {
        "truth/site/p/a.ply": TRUTH,
        "truth/site/q/a.ply": TRUTH,
        "out/p/a.json": RIGHT,
        "out/q/a.json": HALF_RIGHT,
    }
    assert ious(run(files, "--json")) == {"site/p/a.ply": 100, "site/q/a.ply": 50}


def test_results_inside_the_truth_folder_are_not_truth(run):
    files = {"truth/a.ply": TRUTH, "truth/out/a.json": HALF_RIGHT, "truth/out/a.ply": ply(face_data={"label": [11, 0]})}
    assert ious(run(files, "--json", predicted="truth/out")) == {"a.ply": 50}


def test_the_table_shows_names_as_text(run):
    result = run({"truth/[red]\x1b.ply": TRUTH, "out/[red]\x1b.json": HALF_RIGHT})
    assert result.exit_code == 0
    assert "[red]\\x1b.ply" in result.stdout and "50.0" in result.stdout


def test_a_folder_without_scans_is_an_error(run):
    result = run({"truth/notes.txt": "x", "out/a.json": RIGHT})
    assert result.exit_code == 1 and "holds no STL" in result.stderr


@pytest.mark.parametrize(("scale", "options"), [(1, ()), (0.001, ()), (0.1, ("--units", "cm"))])
def test_distances_are_in_millimetres_and_shares_in_percent(run, scale, options):
    scan = small_jaw()
    truth, points = scan.vertex_labels, scan.mesh.vertices
    predicted = np.where(truth == 37, 0, truth)
    files = {"truth/a.obj": obj(points * scale, scan.mesh.faces), "truth/a.json": {"labels": truth}}
    scores = json.loads(run(files | {"out/a.json": {"labels": predicted}}, "--json", *options).stdout)["mean"]
    gap = np.linalg.norm(points[truth == 37].mean(axis=0) - points[truth == 36].mean(axis=0))
    assert scores["chamfer_mm"] == pytest.approx(gap / 14 / 2, rel=1e-4)
    assert scores["centroid_recall"] == scores["instance_iou"] == pytest.approx(100 * 13 / 14)
    assert scores["centroid_precision"] == scores["tir"] == 100


def test_instances_in_the_files_tell_teeth_of_one_number_apart(run):
    two = {"labels": [11, 11, 11, 11], "instances": [1, 1, 2, 2]}
    files = {"truth/a.obj": obj(), "truth/a.json": two, "out/a.json": two}
    files |= {"truth/b.obj": obj(), "truth/b.JSON": two, "out/b.json": {"labels": two["labels"]}}
    scans = json.loads(run(files, "--json").stdout)["scans"]
    assert (scans["a.obj"]["instance_iou"], scans["b.obj"]["instance_iou"]) == (100, 25)


def test_a_result_without_teeth_is_scored(run):
    files = {"truth/a.ply": TRUTH, "truth/b.ply": TRUTH, "out/a.json": {"face_labels": [0, 0]}, "out/b.json": RIGHT}
    result = run(files, "--json")
    content = json.loads(result.stdout)
    assert result.exit_code == 0 and "a.ply has no teeth" in result.stderr
    assert content["scans"]["a.ply"]["chamfer_mm"] is None
    assert [content["mean"][key] for key in ("tooth_iou", "centroid_recall", "tir", "chamfer_mm")] == [50, 50, 50, 0]
    assert run(files).exit_code == 0


@pytest.mark.parametrize("level", ["labels", "face_labels"])
def test_a_result_for_the_same_faces_in_another_vertex_order_loses_nothing(run, tmp_path, level):
    """As when an STL is segmented, and its labels are kept with an OBJ."""
    scan = small_jaw()
    true_result(scan).write(tmp_path / "out", "a")
    order = np.random.default_rng(0).permutation(len(scan.mesh.vertices))
    labels = scan.vertex_labels[order] if level == "labels" else scan.face_labels
    files = {"truth/a.obj": obj(scan.mesh.vertices[order], order.argsort()[scan.mesh.faces])}
    scores = json.loads(run(files | {"truth/a.json": {level: labels}}, "--json").stdout)["mean"]
    assert [scores[key] for key in ("tooth_iou", "instance_iou", "challenge_score")] == [100, 100, 100]
