import errno
import json
import os
import subprocess
import sys

import pytest

from python_models.pipeline import segment
from tests.cli.running import toothops, write_box
from tests.jaws import write_jaws
from tests.mesh.samples import files
from tests.processes import free_port, loopback


def test_a_page_and_tooth_meshes_are_written_on_request_and_are_never_truth(tmp_path):
    write_jaws(tmp_path / "scans", 1)
    results = tmp_path / "results"
    toothops("segment", tmp_path / "scans", "-o", results, "--method", "semantic", "--html", "--tooth-meshes")
    teeth = [tooth["fdi"] for tooth in json.loads((results / "0_upper.json").read_text())["teeth"]]
    assert sorted(path.name for path in (results / "0_upper.teeth").iterdir()) == [f"{number}.ply" for number in teeth]
    assert len(teeth) > 10 and (results / "0_upper.html").exists()
    assert list(json.loads(toothops("evaluate", results, results, "--json"))["scans"]) == ["0_upper.ply"]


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


def test_the_output_folder_may_be_the_input_folder_twice(tmp_path):
    write_box(tmp_path / "a.stl")
    toothops("segment", tmp_path, "-o", tmp_path)
    assert "--overwrite" in toothops("segment", tmp_path, "-o", tmp_path, status=1)
    toothops("segment", tmp_path, "-o", tmp_path, "--overwrite")
    assert sorted(files(tmp_path)) == ["a.json", "a.ply", "a.png", "a.stl"]


@pytest.mark.parametrize(
    ("failure", "status", "message", "written"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), 1, "No space left on device", "ac"),
        (KeyboardInterrupt(), 130, "Interrupted", "a"),
    ],
)
def test_a_full_disk_or_ctrl_c_leaves_only_whole_results(tmp_path, monkeypatch, failure, status, message, written):
    for name in "abc":
        write_box(tmp_path / "scans" / f"{name}.stl")
    synced = []

    def fail_within_the_second_result(descriptor):
        synced.append(descriptor)
        if len(synced) == 5:
            raise failure

    monkeypatch.setattr(os, "fsync", fail_within_the_second_result)
    assert message in toothops("segment", tmp_path / "scans", "-o", tmp_path / "results", status=status)
    assert sorted(files(tmp_path / "results")) == [f"{n}.{kind}" for n in written for kind in ("json", "ply", "png")]


def test_a_scan_that_exhausts_memory_stops_no_other(tmp_path, monkeypatch):
    def exhaust_once(*arguments):
        monkeypatch.undo()
        raise MemoryError

    monkeypatch.setattr(segment, "locate", exhaust_once)
    scans = [write_box(tmp_path / name) for name in ("a.stl", "b.stl")]
    assert "a.stl: out of memory" in toothops("segment", *scans, "-o", tmp_path / "results", status=1)
    assert sorted(files(tmp_path / "results")) == ["b.json", "b.ply", "b.png"]


def test_two_processes_share_the_scans_and_finish_despite_failures(tmp_path):
    # a.stl and stl/a.stl would both be written to stl/a.json; they go to different processes.
    for name in ("a.obj", "a.stl", "b.stl", "c.stl", "stl/a.stl", "z.stl"):
        write_box(tmp_path / "scans" / name)
    torchrun = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {free_port()}"
    command = [sys.executable, *torchrun.split(), "-m", "python_models.cli", "segment", tmp_path / "scans"]
    run = subprocess.run(
        [*command, "-o", tmp_path / "results", "--device", "cpu"],
        env=os.environ | loopback(),
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert run.returncode == 1 and run.stderr.count("is also named") == 1, run.stderr
    written = sorted(name for name in files(tmp_path / "results") if name.endswith(".json"))
    assert written == ["b.json", "c.json", "obj/a.json", "stl/a.json", "z.json"]
    assert run.stdout.count("no teeth ->") == len(written)
