"""The dry run, as a user starts it, and what it does with processes that misbehave."""

import json
import os
import subprocess
import sys
import time

import pytest

from benchmarks.gpu_check.plan import Plan
from benchmarks.gpu_check.results import Outcome, Results
from benchmarks.gpu_check.stages import STAGES, sanitizer_findings
from benchmarks.gpu_check.workers import PYTEST, ROOT, run_cases

ABSENT = ("hypothesis", "trimesh", "safetensors", "typer", "rich", "PIL", "matplotlib", "vtkmodules")
ABSENT += ("napf", "pykdtree", "faiss", "torch_quickfps")


def gpu_check(folder, *arguments, **variables):
    (folder / "sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({ABSENT}))\n")
    environment = os.environ | {"PYTHONPATH": str(folder), "CUDA_VISIBLE_DEVICES": ""} | variables
    environment.pop("TOOTHOPS_SCANS", None)
    command = [sys.executable, "-m", "benchmarks.gpu_check", "--logs", folder, "--time-scale", "5", *arguments]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def test_a_dry_run_goes_on_after_a_failed_stage_and_needs_few_packages(tmp_path):
    done = gpu_check(tmp_path, "--dry-run", TOOTHOPS_CUDA="planted")
    text = (tmp_path / "dry-run.json").read_text()
    results = json.loads(text)
    statuses = {name: stage["status"] for name, stage in results["stages"].items()}
    assert statuses == dict.fromkeys(STAGES, "rehearsed") | {"build": "failed"}, done.stdout
    assert done.returncode == 1
    assert "TOOTHOPS_CUDA must be 0 or 1" in results["stages"]["build"]["failures"][0]
    assert results["dry_run"] and results["machine"]["device"] == "cpu" and "limits" in results["machine"]
    timed = {(row["work"], row["contender"]) for row in results["rows"]}
    assert {("3-D kNN", "toothops"), ("3-D kNN", "PyTorch"), ("MATS loss", "toothops")} <= timed
    assert any(row["settings"] for row in results["sweep"]) and all(row["kernels_us"] for row in results["sweep"])
    assert str(ROOT) not in text and str(tmp_path) not in text


@pytest.mark.skipif("MAKELEVEL" not in os.environ, reason="only after `make build` is there nothing to compile")
def test_the_build_stage_alone(tmp_path):
    done = gpu_check(tmp_path, "--dry-run", "--stages", "build")
    assert done.returncode == 0, done.stdout
    assert list(json.loads((tmp_path / "dry-run.json").read_text())["stages"]) == ["build"]


def test_without_a_gpu_it_writes_nothing(tmp_path):
    done = gpu_check(tmp_path, "--results", tmp_path / "gpu.json")
    assert done.returncode == 1 and "finds no GPU" in done.stderr
    assert not (tmp_path / "gpu.json").exists()


def test_a_stage_replaces_only_its_own_results(tmp_path):
    path, machine = tmp_path / "gpu.json", {"device": "cuda", "name": "A"}
    for stage, number in [("timings", 1), ("peers", 2), ("sweep", 3), ("timings", 4)]:
        Results(path, machine, dry_run=False).record(stage, Outcome(passed=1, rows=[{"ms": number}]), 1)
    Results(path, machine, dry_run=False).record("tests", Outcome(failures=["at /home/me/repo/a.py:3 in b/c.py"]), 1)
    results = json.loads(path.read_text())
    assert [row["ms"] for row in results["rows"] + results["sweep"]] == [4, 2, 3]
    assert results["stages"]["peers"]["status"] == "passed"
    assert results["stages"]["tests"]["failures"] == ["at a.py:3 in b/c.py"]


def test_a_file_of_another_kind_is_left_alone(tmp_path):
    path = tmp_path / "gpu.json"
    Results(path, {"device": "cuda", "name": "A"}, dry_run=False)
    for text in (path.read_text(), '{"machine": {"device": "cpu"}, "rows": []}', "[]", "notes"):
        path.write_text(text)
        for machine, dry_run in [({"device": "cpu"}, True), ({"device": "cuda", "name": "B"}, False)]:
            with pytest.raises(ValueError, match="left as it is"):
                Results(path, machine, dry_run=dry_run)
        assert path.read_text() == text


PLANTED = """
import os, sys, time, types, pytest
def test_wrong(): assert 1 == 2
def test_crash(): os._exit(9)
def test_hang(): time.sleep(600)
def test_gpu_fault():
    def synchronize(): raise RuntimeError("illegal memory access")
    sys.modules["torch"] = types.SimpleNamespace(cuda=types.SimpleNamespace(is_initialized=lambda: True, synchronize=synchronize))
def test_fine(record_property): record_property("row", {"ms": 1})
def test_skipped(): pytest.skip()
"""  # noqa: E501


def run_planted(folder, plan, seconds=120, wrapper=()):
    (folder / "test_planted.py").write_text(PLANTED)
    command = [*wrapper, *PYTEST, "--rootdir", str(folder), str(folder / "test_planted.py")]
    with (folder / "log").open("w") as log:
        return run_cases(command, plan, {}, time.time() + seconds, folder, log)


def test_a_crash_a_hang_and_a_gpu_fault_each_cost_one_case(tmp_path):
    outcome = run_planted(tmp_path, Plan(1, shards=2))
    assert sorted(failure.partition("::test_")[2] for failure in outcome.failures) == [
        "crash: the process died with status 9",
        "gpu_fault: the GPU reported a fault",
        "hang: hung for 1 s",
        "wrong: assert 1 == 2",
    ]
    assert (outcome.passed, outcome.skipped, outcome.not_run, outcome.rows) == (1, 1, 0, [{"ms": 1}])


@pytest.mark.parametrize(
    ("wanted", "seconds", "status"),
    [("absent", 120, "ran nothing"), ("skipped", 120, "ran nothing"), ("hang", 1, "out of time")],
)
def test_what_is_not_a_pass(tmp_path, wanted, seconds, status):
    assert run_planted(tmp_path, Plan(600, f"::test_{wanted}"), seconds).status == status


def test_a_sanitizers_exit_status_fails_cases_that_passed(tmp_path):
    outcome = run_planted(tmp_path, Plan(60, "::test_fine"), wrapper=["sh", "-c", '"$@"; exit 86', "sh"])
    assert outcome.passed == 1 and "status 86" in outcome.failures[0]


def test_sanitizer_reports_are_found_among_pytests_output():
    clean = (
        "========= COMPUTE-SANITIZER\n...\n========= RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)\n"
    )
    report = "..========= Invalid __global__ read of size 4 bytes\n=========     at gather_rows\n=========\n"
    assert sanitizer_findings(clean + "=========== 3 passed ===========\n") == []
    assert sanitizer_findings(clean + 2 * report) == ["Invalid __global__ read of size 4 bytes\nat gather_rows"]
