"""A command tunes its own process. The library leaves the user's alone."""

import os
import subprocess
import sys

import pytest

from python_models.cli.process import limit_spinning

WAITING = ("GOMP_SPINCOUNT", "OMP_WAIT_POLICY")


def python(program, **variables):
    environment = {name: value for name, value in os.environ.items() if name not in WAITING} | variables
    return subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=True)


def test_help_does_not_load_torch():
    assert python("import sys, python_models.cli; print('torch' in sys.modules)").stdout == "False\n"


def test_a_command_limits_spinning_before_torch_loads_and_collects_garbage_after():
    program = (
        "import gc, sys; from python_models.cli import main; sys.argv[1:] = ['info']\n"
        "try: main()\nfinally: print('collecting', gc.isenabled())"
    )
    run = python(program, OMP_DISPLAY_ENV="verbose")
    assert run.stdout.endswith("collecting True\n")
    if "GOMP_SPINCOUNT" not in run.stderr:
        pytest.skip("this torch does not use GNU OpenMP")
    assert "GOMP_SPINCOUNT = '1000'" in run.stderr


@pytest.mark.parametrize("chosen", [{"GOMP_SPINCOUNT": "7"}, {"OMP_WAIT_POLICY": "ACTIVE"}])
def test_the_users_own_choice_stays(monkeypatch, chosen):
    monkeypatch.setattr(os, "environ", dict(chosen))
    limit_spinning()
    assert os.environ == chosen


def test_importing_the_library_changes_no_setting():
    program = (
        "import gc, os, torch\n"
        "state = lambda: (dict(os.environ), torch.get_num_threads(), gc.isenabled(), gc.get_freeze_count())\n"
        "before = state(); import toothops.models, python_models.cli; print(state() == before)"
    )
    assert python(program).stdout == "True\n"
