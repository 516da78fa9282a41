"""A pytest plugin to follow the emulator's, when the module that it has loaded holds the CPU kernels."""

import os

del os.environ["TOOTHOPS_EMULATOR"]
