"""Builds the extension with ninja. Used by setup.py, and by the tests for the emulated CUDA build."""

import importlib.util
import os
import platform
import re
import shlex
import shutil
import site
import subprocess
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

CSRC = Path(__file__).resolve().parent
ARCHITECTURES = (75, 80, 86, 89, 90, 100, 120)
CXX = shlex.split(os.environ.get("CXX", "c++"))
COMMON_FLAGS = ("-std=c++17", "-fPIC", "-fvisibility=hidden", "-ffp-contract=off", f"-I{CSRC}")

# In ascending order, which is also the link order: where several objects hold the same standard-library template,
# the linker keeps the first, so no code ends up calling a copy compiled for a later instruction set.
ISA_FLAGS: dict[str, tuple[str, ...]] = {"baseline": ()}
if platform.machine() == "x86_64":
    ISA_FLAGS["avx2"] = ("-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mtune=haswell")
    ISA_FLAGS["avx512"] = (*ISA_FLAGS["avx2"], "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl")


class BuildError(Exception):
    """The build cannot go on; the message gives the remedy."""


@dataclass(frozen=True)
class Unit:
    """One compilation. `command` lacks only the source and output arguments."""

    source: Path
    output: str
    command: tuple[str, ...]


def find_torch() -> Path | None:
    """The folder of an installed torch >= 2.10, found without importing it, also from inside pip's isolated build."""
    spec = importlib.util.find_spec("torch")
    folders = [Path(spec.origin).parent] if spec and spec.origin else []
    folders += [Path(sysconfig.get_path("platlib"), "torch"), Path(site.getusersitepackages(), "torch")]
    return next((folder for folder in folders if _torch_headers(folder)), None)


def _torch_headers(torch: Path) -> Path | None:
    homes = [torch, *torch.parents[3:4]]  # conda keeps the headers in its prefix
    found = (home / "include" for home in homes if (home / "include/torch/csrc/stable/device.h").exists())
    return next(found, None) if torch.is_dir() else None


def _required_torch() -> Path:
    torch = find_torch()
    if torch is None:
        raise BuildError("torch >= 2.10 was not found. Install it first.")
    return torch


def find_nvcc() -> str | None:
    folders = [f"{os.environ['CUDA_HOME']}/bin"] if "CUDA_HOME" in os.environ else []
    return shutil.which("nvcc", path=os.pathsep.join([*folders, *os.get_exec_path(), "/usr/local/cuda/bin"]))


def nvcc_folders(nvcc: str, variable: str) -> list[str]:
    """The folders in nvcc's INCLUDES or LIBRARIES. Asking nvcc also works when it is a wrapper script."""
    plan = subprocess.run([nvcc, "-dryrun", "any.cu"], capture_output=True, text=True, check=True).stderr
    return [folder for line in re.findall(rf"{variable}=(.*)", plan) for folder in re.findall(r'-[IL]([^"\s]+)', line)]


def _wanted_nvcc() -> str | None:
    choice = os.environ.get("TOOTHOPS_CUDA", "")
    if choice not in ("", "0", "1"):
        raise BuildError(f"TOOTHOPS_CUDA must be 0 or 1, not {choice!r}.")
    if choice == "0":
        return None
    nvcc = find_nvcc()
    has_gpu = Path("/dev/nvidiactl").exists() and (_required_torch() / "lib/libtorch_cuda.so").exists()
    if nvcc is None and (choice == "1" or has_gpu):
        raise BuildError("nvcc was not found. Install the CUDA toolkit, or set TOOTHOPS_CUDA=0 for a CPU-only build.")
    return nvcc


def cuda_architectures(nvcc: str) -> list[str]:
    """TORCH_CUDA_ARCH_LIST as ["86", ...], or else every supported architecture that this nvcc knows."""
    asked = os.environ.get("TORCH_CUDA_ARCH_LIST", "").replace(";", " ").split()
    if not asked:
        known = subprocess.run([nvcc, "--list-gpu-code"], capture_output=True, text=True, check=True).stdout.split()
        return [str(number) for number in ARCHITECTURES if f"sm_{number}" in known]
    numbers = set()
    for entry in asked:
        match = re.fullmatch(r"(\d+)\.(\d)[af]?(\+PTX)?", entry)
        if not match:
            raise BuildError(f"TORCH_CUDA_ARCH_LIST needs entries such as 8.6, not {entry!r}.")
        numbers.add(int(match[1] + match[2]))
    # Container images list every architecture that their torch has, older ones too.
    supported = [str(number) for number in sorted(numbers) if number >= ARCHITECTURES[0]]
    if not supported:
        raise BuildError(f"the kernels need compute capability 7.5 or later; TORCH_CUDA_ARCH_LIST has {asked}.")
    return supported


def cuda_sources() -> list[Path]:
    return sorted(CSRC.rglob("*.cu"))


def glue_units(flags: Sequence[str]) -> list[Unit]:
    """The sources that talk to torch and Python."""
    import pybind11

    headers = (_torch_headers(_required_torch()), pybind11.get_include(), sysconfig.get_path("include"))
    command = (*CXX, *COMMON_FLAGS, "-O1", "-Wall", "-DTORCH_TARGET_VERSION=0x020a000000000000", *flags)
    command += tuple(f"-isystem{folder}" for folder in headers)
    sources = sorted(source for source in CSRC.rglob("*.cpp") if not source.stem.endswith("_cpu"))
    return [Unit(source, f"{source.stem}.o", command) for source in sources]


def cpu_units(flags: Sequence[str] = ()) -> list[Unit]:
    """Every CPU kernel, once per instruction set."""
    command = (*CXX, *COMMON_FLAGS, "-O2", "-ftree-vectorize", "-funswitch-loops", "-fno-math-errno")
    command += ("-Wall", "-Wno-psabi")
    command += ("-fno-tree-slp-vectorize",)  # that pass crashes GCC 12 on AVX-512, and the vectors are explicit anyway
    return [
        Unit(source, f"{source.stem}.{isa}.o", (*command, f"-DTOOTHOPS_ISA={isa}", *isa_flags, *flags))
        for isa, isa_flags in ISA_FLAGS.items()
        for source in sorted(CSRC.rglob("*_cpu.cpp"))
    ]


def cuda_units(nvcc: str, architectures: Sequence[str], *, strict: bool = False) -> list[Unit]:
    """Every CUDA kernel. `strict` makes register spills and local memory errors."""
    command = [nvcc, "-std=c++17", "-O3", "-lineinfo", "-Xcompiler=-fPIC,-fvisibility=hidden", f"-I{CSRC}"]
    command += [f"-gencode=arch=compute_{number},code=sm_{number}" for number in architectures]
    command.append(f"-gencode=arch=compute_{architectures[-1]},code=compute_{architectures[-1]}")
    if strict:
        command.append("-Xptxas=-warn-spills,-warn-lmem-usage,-Werror")
    return [Unit(source, f"{source.stem}.cu.o", tuple(command)) for source in cuda_sources()]


def torch_link_flags() -> list[str]:
    return [f"-L{_required_torch() / 'lib'}", "-ltorch_cpu", "-ldl", "-Wl,--exclude-libs,ALL"]


def run_ninja(folder: Path, units: Sequence[Unit], libraries: dict[str, Sequence[str]]) -> None:
    """Compiles what is out of date in `folder`. `libraries` maps each shared library to its objects and link flags."""
    import ninja

    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "build.ninja").open("w") as file:
        writer = ninja.Writer(file, width=10_000)  # type: ignore[arg-type]  # its stub asks for a str
        writer.rule("compile", "$run -MD -MF $out.d -c $in -o $out", "compile $out", depfile="$out.d", deps="gcc")
        writer.rule("link", "$run -o $out", "link $out")
        for unit in units:
            run = ninja.escape(shlex.join(unit.command))
            writer.build([unit.output], "compile", [str(unit.source)], variables={"run": run})
        for name, arguments in libraries.items():
            objects = [argument for argument in arguments if argument.endswith(".o")]
            run = ninja.escape(shlex.join([*CXX, "-shared", *arguments]))
            writer.build([name], "link", objects, variables={"run": run})
    jobs = os.environ.get("MAX_JOBS", str(len(os.sched_getaffinity(0))))
    subprocess.run([Path(ninja.BIN_DIR, "ninja"), "-C", folder, "-j", jobs], check=True)


def build_extension(folder: Path) -> Path:
    """Builds the `_C` module as the environment asks, and returns its path."""
    nvcc = _wanted_nvcc()
    defines, link_flags, device_units = [], torch_link_flags(), []
    if nvcc:
        architectures = cuda_architectures(nvcc)
        defines = [f'-DTOOTHOPS_CUDA="{" ".join(architectures)}"']
        device_units = cuda_units(nvcc, architectures, strict=os.environ.get("TOOTHOPS_STRICT") == "1")
        link_flags += [f"-L{path}" for path in nvcc_folders(nvcc, "LIBRARIES")]
        link_flags += ["-lcudart_static", "-lrt", "-lpthread"]
    units = [*glue_units(defines), *device_units, *cpu_units()]
    run_ninja(folder, units, {"_C.so": [*(unit.output for unit in units), *link_flags]})
    return folder / "_C.so"
