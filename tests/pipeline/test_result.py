import errno
import json
import os
from pathlib import Path

import numpy as np
import pytest

from python_models.pipeline.outputs import OutputGuard, input_scans
from tests.mesh.samples import files, saved, small_jaw, stl
from tests.pipeline.results import true_result
from toothops.mesh import ScanError, find_scans, read_labelled, write_ply

EXTRAS = {"html": True, "tooth_meshes": True}


@pytest.fixture
def earlier(tmp_path):
    """A folder with a result named `a`, page and tooth meshes included."""
    true_result(small_jaw()).write(tmp_path, "a", **EXTRAS)
    return tmp_path


def test_the_files_hold_the_result(earlier):
    scan, result = small_jaw(), true_result(small_jaw())
    content = json.loads((earlier / "a.json").read_text())
    for key in ("labels", "instances", "face_labels"):
        assert content[key] == getattr(result, key).tolist()
    assert len(list((earlier / "a.teeth").iterdir())) == 14
    tooth = read_labelled(earlier / "a.teeth" / "36.ply")
    assert set(tooth.face_labels) == {36} and len(np.unique(tooth.mesh.faces)) == len(tooth.mesh.vertices)
    expected = scan.mesh.vertices[scan.mesh.faces[scan.face_labels == 36]]
    np.testing.assert_array_equal(tooth.mesh.vertices[tooth.mesh.faces], expected)


def test_nothing_of_an_earlier_result_outlives_its_replacement(earlier):
    true_result(small_jaw(), without=(36,)).write(earlier, "a", tooth_meshes=True)
    assert {"a.teeth/35.ply", "a.teeth/36.ply", "a.html"} & files(earlier).keys() == {"a.teeth/35.ply"}
    true_result(small_jaw()).write(earlier, "a")
    assert sorted(path.name for path in earlier.iterdir()) == ["a.json", "a.ply", "a.png"]


def test_a_users_own_files_survive(earlier):
    own = [saved(earlier / name, "mine") for name in ("a.html", "a.teeth/36_edited.ply")]
    true_result(small_jaw()).write(earlier, "a")
    assert [path.read_text() for path in own] == ["mine", "mine"]


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_failure_at_a_later_file_leaves_the_earlier_result_whole(earlier, monkeypatch, failure):
    before, synced = files(earlier), []

    def fail_third(descriptor):
        synced.append(descriptor)
        if len(synced) == 3:
            raise failure

    monkeypatch.setattr(os, "fsync", fail_third)
    with pytest.raises(type(failure)):
        true_result(small_jaw(), without=(36,)).write(earlier, "a")
    assert files(earlier) == before


def test_ctrl_c_between_two_renames_leaves_the_new_result_whole(earlier, monkeypatch):
    def replace_then_interrupt(source, target):
        monkeypatch.undo()
        source.replace(target)
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", replace_then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        true_result(small_jaw(), without=(36,)).write(earlier, "a")
    assert sorted(files(earlier)) == ["a.json", "a.ply", "a.png"]
    assert 36 not in read_labelled(earlier / "a.ply").face_labels  # It would refuse a JSON that differs.


def test_results_are_not_taken_for_scans(earlier):
    assert find_scans(earlier) == [earlier / "a.ply"]
    with pytest.raises(ScanError, match="only scans found are earlier results"):
        input_scans([earlier], earlier)
    scan = saved(earlier / "a.stl", stl())
    assert input_scans([earlier], earlier) == [scan]


def test_results_inside_a_data_folder_are_not_learned_as_truth(tmp_path):
    for folder in ("results/1", "results/2"):
        true_result(small_jaw()).write(tmp_path / folder, "a")
    scan = saved(tmp_path / "a.stl", stl())
    assert find_scans([tmp_path, saved(tmp_path / "split.txt", "a")]) == [scan]
    assert find_scans(tmp_path / "results") == [tmp_path / f"results/{run}/a.ply" for run in (1, 2)]


def test_a_scan_that_is_named_like_a_result_is_a_scan_and_its_labels_are_kept(earlier):
    write_ply(earlier / "a.ply", small_jaw().mesh, small_jaw().face_labels)
    assert input_scans([earlier], earlier) == [earlier / "a.ply"]
    scan = saved(earlier / "a.stl", stl())
    with pytest.raises(FileExistsError, match="would replace a scan or its labels"):
        OutputGuard([scan], earlier, overwrite=True, html=False).claim(scan)


def test_a_tooth_mesh_that_is_an_input_is_not_removed(earlier):
    scans = [saved(earlier / "a.stl", stl()), earlier / "a.teeth" / "36.ply"]
    with pytest.raises(FileExistsError, match="would replace a scan"):
        OutputGuard(scans, earlier, overwrite=True, html=False).claim(scans[0])


@pytest.mark.parametrize(("existing", "html"), [("a.html", True), ("a.teeth/11.ply", False)])
def test_optional_files_are_replaced_only_when_asked(tmp_path, existing, html):
    scan = saved(tmp_path / "a.stl", stl())
    saved(tmp_path / existing, "old")
    with pytest.raises(FileExistsError, match="--overwrite"):
        OutputGuard([scan], tmp_path, overwrite=False, html=html).claim(scan)
    assert OutputGuard([scan], tmp_path, overwrite=True, html=html).claim(scan).folder == tmp_path
