"""SIGKILL at seeded moments: a run resumes to the same weights, and the folder always holds a whole model."""

import os
import re
import shutil
import signal
import sys
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import torch

from python_models.pipeline.model import SHIPPED, save_model
from python_models.training.checkpoint import CHECKPOINT_FILE
from tests.jaws import write_jaws
from tests.processes import FORKS, command
from toothops.models import load_model


def _die_at(moment, folder, job, arguments):
    resumable = []  # at each moment so far

    def hook(event, details):
        if event in ("open", "os.rename", "os.remove") and str(details[0]).startswith(str(folder)):
            if len(resumable) == moment:
                os.kill(os.getpid(), signal.SIGKILL)
            resumable.append(any(folder.glob(f"*/{CHECKPOINT_FILE}")))

    sys.addaudithook(hook)
    job(*arguments)
    np.save(folder / "resumable.npy", resumable[:])


def is_killed(moment, folder, job, *arguments):
    """Run `job` in a process that is killed before it opens, renames or removes its `moment`th file in `folder`."""
    process = FORKS.Process(target=_die_at, args=(moment, folder, job, arguments))
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def verdicts(folder):
    """An adaptation that keeps the source's weights shows what it learned only in its report's scores."""
    return [
        re.findall("<strong>.*?</strong>", page.read_text()) for page in folder.parent.glob(f"{folder.name}-*.html")
    ]


def save_changed(folder, change):
    model = load_model(folder, "cpu")
    for network in filter(None, (model.network, model.darch)):
        torch.nn.init.constant_(next(network.parameters()), change)
    save_model(replace(model, provenance=[{"change": change}]), folder)


def test_a_model_is_replaced_in_one_step(tmp_path):
    folder, replaced = shutil.copytree(SHIPPED, tmp_path / "model"), []
    (folder / "semantic.safetensors").chmod(0o600)
    for moment in count():  # Each attempt starts from what the last one left.
        killed = is_killed(moment, tmp_path, save_changed, folder, moment)
        replaced.append(load_model(folder, "cpu").provenance == [{"change": moment}])
        if not killed:
            break
    assert set(replaced[:-1]) == {False, True}
    assert not list(folder.glob("*.new"))
    assert (folder / "semantic.safetensors").stat().st_mode & 0o777 == 0o600


SEMANTIC, MATS, DISTILL = "train semantic --points 256 --epochs 3", "adapt --method mats --epochs 2", "adapt --epochs 3"


@pytest.mark.parametrize(
    ("run", "scans", "kills"),
    [
        (SEMANTIC, 2, 2),
        (MATS, 1, 1),
        pytest.param(SEMANTIC, 2, 12, marks=pytest.mark.slow),
        pytest.param("train darch --points 2048 --epochs 1", 2, 5, marks=pytest.mark.slow),
        pytest.param(DISTILL, 2, 4, marks=pytest.mark.slow),
    ],
)
def test_a_killed_run_resumes_to_the_same_model(tmp_path, run, scans, kills):
    write_jaws(tmp_path / "scans", scans)
    whole, parts = tmp_path / "whole", shutil.copytree(SHIPPED, tmp_path / "parts")
    arguments = [*run.split(), tmp_path / "scans", "--batch-size", 1, "--overwrite", "--resume", "-o"]
    assert not is_killed(None, tmp_path, command, *arguments, whole)
    resumable, rng = np.load(tmp_path / "resumable.npy"), np.random.default_rng(kills)
    either = {load_model(folder, "cpu").digest() for folder in (whole, parts)}

    for moment in [rng.choice(np.flatnonzero(resumable)), *rng.integers(len(resumable), size=kills - 1), None]:
        if is_killed(moment, tmp_path, command, *arguments, parts):
            assert load_model(parts, "cpu").digest() in either
        else:  # A resumed run has fewer moments left, and may get to its end. The next one then starts afresh.
            assert contents(parts) == contents(whole)
            assert verdicts(parts) == verdicts(whole)
