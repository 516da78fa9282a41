"""What this build contains, and what it runs on."""

import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from toothops.extension import native

__version__ = "0.1.0"
INSTRUCTION_SETS = ("baseline", "avx2", "avx512")
_LIBRARIES = ("numpy", "scipy", "safetensors", "matplotlib", "pillow", "typer", "rich", "vtk")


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


def system_info() -> dict[str, Any]:
    """What a bug report needs beside `build_info()`: the machine, torch's CUDA, and the other libraries' versions."""
    gpus = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    libraries = []
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            libraries.append(f"{name} {metadata.version(name)}")
    return {
        "system": platform.platform(),
        "cpu": _first_match("/proc/cpuinfo", r"model name\s*: (.*)") or platform.machine(),
        "cpu_threads": torch.get_num_threads(),
        "gpus": [f"{gpu.name} (sm_{gpu.major}{gpu.minor}, {gpu.total_memory / 2**30:.0f} GiB)" for gpu in gpus],
        "nvidia_driver": _first_match("/proc/driver/nvidia/version", r"\s(\d+\.[\d.]+)\s") or "none",
        "torch_cuda": torch.version.cuda or "none",
        "libraries": libraries,
        "extension": native.__file__,
    }


def _first_match(file: str, pattern: str) -> str | None:
    with suppress(OSError):
        if match := re.search(pattern, Path(file).read_text()):
            return match[1]
    return None
