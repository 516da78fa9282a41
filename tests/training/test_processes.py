"""Several CPU processes on loopback learn what one does with their batches together."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.testing import assert_close

import toothops
from python_models.darch import DArch, DArchConfig
from python_models.points import pointwise
from python_models.training.checkpoint import CHECKPOINT_FILE, Checkpoint, claim_folder
from python_models.training.darch_examples import place
from python_models.training.darch_stages import STAGES
from python_models.training.loop import fit
from python_models.training.losses import segmentation_losses
from python_models.training.processes import rank, spread
from python_models.training.sharing import BATCH, batch_counts, scan_rngs
from tests.jaws import write_jaws
from tests.processes import command, free_port, loopback, on_ranks
from toothops.models import ModelError, Reporter, Schedule, load_model

SCHEDULE = Schedule(epochs=2, learning_rate=1e-2, weight_decay=0.1, batch_size=4)


class SmallTask:
    """Five scans of different sizes in float64, with a frozen part and an unused one."""

    def __init__(self):
        torch.manual_seed(0)
        parts = {"frozen": nn.Linear(3, 3).requires_grad_(False), "unused": nn.Linear(3, 3)}
        self.module = nn.ModuleDict(
            parts | {"edges": toothops.nn.EdgeConv(3, (6, 6)), "head": pointwise(6, 5)}
        ).double()

    def __len__(self):
        return 5

    def prepare(self, step, steps):
        self.module.train()

    def batch(self, scans, rng):
        count, rngs = min(batch_counts([20 + 3 * scan for scan in scans])), scan_rngs(scans, rng)
        points = torch.stack([torch.from_numpy(own.normal(size=(count, 3))) for own in rngs])
        return points, torch.stack([torch.from_numpy(own.integers(-1, own.integers(1, 6), count)) for own in rngs])

    def losses(self, points, classes):
        logits = self.module.head(self.module.edges(self.module.frozen(points), toothops.knn_graph(points, 4).index))
        mats = toothops.mats_loss(logits, logits, torch.eye(5), BATCH.mean(logits[:, 0].softmax(1)), ranks=BATCH)
        terms = {"plain": logits.tanh().mean(), "mats": mats.total, **segmentation_losses(logits, classes)}
        return terms | {"total": sum(terms.values()), "told": self.module.unused(points).mean()}

    def remark(self, epoch, epochs):
        return ""


class CtrlC(Reporter):
    def note(self, text):
        raise KeyboardInterrupt


def small_job(folder, weights, history):
    own_folder = folder / str(rank())  # as on machines that share no disk
    claim_folder(own_folder, resume=False, overwrite=False)
    with pytest.raises(KeyboardInterrupt):
        fit(SmallTask(), SCHEDULE, Checkpoint(own_folder, {}, False), CtrlC())
    with pytest.raises(ModelError, match="unfinished run"):
        claim_folder(own_folder, resume=False, overwrite=False)
    task = SmallTask()
    assert_close(fit(task, SCHEDULE, Checkpoint(own_folder, {}, True), Reporter()), history)
    assert_close(task.module.state_dict(), weights)
    assert own_folder.exists() == (rank() == 0)

    assert list(spread(lambda item: (item, rank()), range(5))) == [(item, item % 3) for item in range(5)]
    with pytest.raises(ValueError, match="they found 0, 1, 2"):
        list(spread(str, range(rank())))
    with pytest.raises(ValueError, match="differ in: scans"):
        fit(SmallTask(), SCHEDULE, Checkpoint(own_folder, {"scans": rank()}, False), Reporter())


def test_uneven_batches_idle_processes_and_a_resume_change_nothing(tmp_path):
    task = SmallTask()
    history = fit(task, SCHEDULE, Checkpoint(tmp_path, {}, False), Reporter())
    on_ranks(3, small_job, tmp_path, task.module.state_dict(), history)


def darch_job(folder, scans):
    """In float64, since DArch's discrete choices amplify float32's rounding."""
    darch = DArch(DArchConfig("compact", 2048)).double()
    for kind in STAGES:
        stage = kind(darch, scans, Schedule(1, 1e-3, 0.01))
        stage.batch = lambda *arguments, batch=stage.batch: [
            tensor.double() if tensor.is_floating_point() else tensor for tensor in batch(*arguments)
        ]
        fit(stage, stage.schedule, Checkpoint(folder, {}, False), Reporter())


@pytest.mark.slow
def test_every_stage_of_darch_matches_one_process(tmp_path):
    scans = [place(path, "mm", 1.0, 0) for path in write_jaws(tmp_path, 3)]
    for count in (1, 2):
        on_ranks(count, darch_job, tmp_path / str(count), scans)
    assert_close(*(load_file(tmp_path / name / CHECKPOINT_FILE) for name in "21"), rtol=1e-6, atol=1e-6)


def assert_same_model(shared, alone):
    """Adam turns the rounding of a gradient near zero into a whole step, so a few weights may differ."""
    ours, expected = (nn.ModuleList(load_model(folder, "cpu").modules()).state_dict() for folder in (shared, alone))
    ours, expected = (torch.cat([each[name].flatten() for name in expected]) for each in (ours, expected))
    apart = 1 - ours.isclose(expected, rtol=1e-3, atol=1e-5).float().mean()
    assert apart < 0.01
    assert load_model(shared, "cpu").provenance[-1]["batch_size"] == 2


RUNS = {
    "semantic": "train semantic --points 512 --epochs 2 --learning-rate 2e-4",
    "mats": "adapt --method mats --epochs 1 --learning-rate 2e-4",
    "supervised": "adapt --method supervised --epochs 1 --learning-rate 2e-4",
    "distill": "adapt --epochs 2 --learning-rate 5e-5",
    "tent": "adapt --method tent --epochs 1 --learning-rate 2e-4",
}


def compare_with_one_process(folder, run, launch):
    write_jaws(folder / "scans", 2 if run == "mats" else 3)  # The third is a batch of its own.
    arguments = [*RUNS[run].split(), folder / "scans", "--batch-size"]
    launch(*arguments, 1, "-o", folder / "shared")
    on_ranks(1, command, *arguments, 2, "-o", folder / "alone")
    assert_same_model(folder / "shared", folder / "alone")
    assert {file.name for file in (folder / "shared").iterdir()} == {file.name for file in (folder / "alone").iterdir()}


@pytest.mark.parametrize(
    "run",
    ["semantic", "mats", *(pytest.param(run, marks=pytest.mark.slow) for run in ("supervised", "distill", "tent"))],
)
def test_two_processes_match_one_with_the_doubled_batch(tmp_path, run):
    compare_with_one_process(tmp_path, run, lambda *arguments: on_ranks(2, command, *arguments))


@pytest.mark.slow
@pytest.mark.parametrize("run", ["semantic", "mats"])
def test_under_torchrun_itself(tmp_path, run):
    def launch(*arguments):
        options = f"--nproc-per-node 2 --master-addr 127.0.0.1 --master-port {free_port()} --no-python toothops"
        line = ["torchrun", *options.split(), *map(str, arguments), "--device", "cpu"]
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        done = subprocess.run(line, env=os.environ | loopback() | {"PATH": path}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert done.stdout.count("Epoch 1/") == 1

    compare_with_one_process(tmp_path, run, launch)
