"""The machine that a run is on: its description, its allocator, and peak memory."""

import ctypes
import re
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

import toothops

_LIBC = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_PEERS = ["scipy", "napf", "pykdtree", "faiss-cpu", "torch-quickfps", "torch-quickfps-cu130", "torch-fps", "flashlib"]
_PEERS += ["cupy-knn", "pytorch3d", "torch-cluster", "pointnet2-ops", "triton"]


def keep_freed_memory() -> None:
    """By default glibc returns large blocks, and PyTorch baselines then spend most of their time in page faults."""
    _LIBC.mallopt(_M_MMAP_MAX, 0)
    _LIBC.mallopt(_M_TRIM_THRESHOLD, -1)


def peak_bytes(run: Callable[[], Any], device: torch.device) -> int:
    """How far one call raises resident memory, or on a GPU the memory that torch has allocated."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        run()
        return torch.cuda.max_memory_allocated(device) - before
    _LIBC.malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = 1024 * int(_field("/proc/self/status", "VmRSS").split()[0])
    run()
    return max(1024 * int(_field("/proc/self/status", "VmHWM").split()[0]) - before, 0)


def describe(device: torch.device) -> dict[str, Any]:
    installed = {package.name.lower().replace("_", "-"): package.version for package in metadata.distributions()}
    return {
        "device": device.type,
        "name": torch.cuda.get_device_name(device) if device.type == "cuda" else _field("/proc/cpuinfo", "model name"),
        "threads": torch.get_num_threads(),
        "build": toothops.build_info(),
        "peers": {name: installed[name] for name in _PEERS if name in installed},
    }


def _field(file: str, name: str) -> str:
    match = re.search(rf"^{name}\s*:\s*(.*)", Path(file).read_text(), re.MULTILINE)
    return match[1] if match else "unknown"
