"""A pytest plugin that makes the module at $TOOTHOPS_EMULATOR this process's `toothops._C`.

Its option `--share I N` runs every Nth test from the Ith, so that N processes can divide the tests.
"""

import importlib.util
import os
import sys

import torch  # noqa: F401 - loads the libraries that the module links to

NAME = "toothops._C"

if "toothops" in sys.modules:
    raise ImportError("toothops was imported before the emulator's plugin, and has loaded its own kernels")
spec = importlib.util.spec_from_file_location(NAME, os.environ["TOOTHOPS_EMULATOR"])
assert spec and spec.loader
sys.modules[NAME] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[NAME])


def pytest_addoption(parser):
    parser.addoption("--share", nargs=2, type=int, default=(0, 1))


def pytest_collection_modifyitems(config, items):
    first, step = config.getoption("--share")
    items[:] = items[first::step]
