import re

import pytest
from typer.testing import CliRunner

from python_models.cli import app
from toothops.profiling.timing import Limits
from toothops.profiling.workloads import WORKLOADS


@pytest.fixture(autouse=True)
def _fixed_limits(monkeypatch):
    monkeypatch.setattr(Limits, "measure", lambda device: Limits(1e9, 1e9))


def profile(*arguments):
    return CliRunner().invoke(app, ["profile", "--device", "cpu", "--repeats", "1", *arguments])


@pytest.mark.parametrize("op", WORKLOADS)
def test_every_op_runs(op):
    result = profile(op, "--shape", "points=300, batch=1")
    assert result.exit_code == 0, result.output
    assert re.search(r"points=300.*\ntime +\d", result.output)


def test_the_floor_follows_from_the_cost():
    output = profile("knn_graph", "--shape", "batch=1,points=1000,k=8", "--variant", "cpu_spatial=2").output
    assert "floor  0.120 ms" in output  # 24 bytes in and 96 out for each point


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sort"], "one of knn, knn_graph"),
        (["knn", "--shape", "2x100"], "NAME=NUMBER"),
        (["knn", "--shape", "width=3"], "named batch, points, queries, k"),
        (["knn", "--variant", "cpu_spacial=1"], "read cpu_spacial"),
    ],
)
def test_bad_input(arguments, message):
    result = profile(*arguments)
    assert result.exit_code == 1
    assert message in result.output
