"""What this build contains."""

import platform
from typing import Any

import torch

from toothops.extension import native

__version__ = "0.1.0"
INSTRUCTION_SETS = ("baseline", "avx2", "avx512")


def build_info() -> dict[str, Any]:
    """The CUDA architectures compiled in (none in a CPU-only build), the CPU instruction set in use, and versions."""
    return {
        "toothops": __version__,
        "torch": str(torch.__version__),
        "python": platform.python_version(),
        "compiler": native.compiler,
        "cuda_architectures": [f"sm_{number}" for number in native.cuda_architectures.split()],
        "cpu_instruction_set": INSTRUCTION_SETS[native.active_isa()],
    }
