"""Builds the CUDA sources for the CPU, and runs tests on them.

python -m tests.emulator.build {plain,address,thread} [pytest arguments]
"""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from csrc import ninja_build
from csrc.ninja_build import CXX, Unit

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
FOLDER = ROOT / "build" / "emulator"
SHARED_CASES = ("tests/ops", "tests/nn/test_layers.py")

# A GPU faults on a misaligned vector access, which x86 forgives: hence the alignment check.
SANITIZER_FLAGS = {
    "plain": (),
    "address": ("-g1", "-fsanitize=address,alignment", "-fno-sanitize-recover=all"),
    "thread": ("-g1", "-fsanitize=thread"),
}
SANITIZER_LIBRARIES = {"address": "libasan.so", "thread": "libtsan.so"}
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=2:detect_stack_use_after_return=0",
    "TSAN_OPTIONS": "halt_on_error=1:ignore_noninstrumented_modules=1",
}


def _compile_command(*flags: str) -> tuple[str, ...]:
    nvcc = ninja_build.find_nvcc()
    if nvcc is None:
        raise ninja_build.BuildError("the emulator needs the CUDA toolkit's headers, and nvcc was not found.")
    headers = (f"-I{HERE / 'include'}", *(f"-isystem{path}" for path in ninja_build.nvcc_folders(nvcc, "INCLUDES")))
    warnings = ("-Wall", "-Wno-unknown-pragmas", "-Wno-sign-compare")
    return (*CXX, *ninja_build.COMMON_FLAGS, "-fno-strict-aliasing", *warnings, *headers, *flags)


def _emulated_units(sources: Sequence[Path], sanitizer: str) -> list[Unit]:
    # The runtime is never instrumented, and its loops must not become calls of memset, which sanitizers intercept.
    runtime = _compile_command("-O2", "-fno-tree-loop-distribute-patterns")
    kernel = _compile_command("-O1", *SANITIZER_FLAGS[sanitizer], "-xc++")
    return [
        *(Unit(source, f"{source.stem}.{sanitizer}.o", kernel) for source in sources),
        *(Unit(source, f"runtime.{source.stem}.o", runtime) for source in sorted(HERE.glob("runtime/*.cpp"))),
    ]


def build_module(sanitizer: str, folder: Path = FOLDER) -> Path:
    """A `_C` module that sends CPU tensors to the CUDA kernels. Builds in one folder share their glue."""
    units = [*_emulated_units(ninja_build.cuda_sources(), sanitizer), *ninja_build.glue_units(["-DTOOTHOPS_EMULATED"])]
    name = f"_C.{sanitizer}.so"
    arguments = [*(unit.output for unit in units), *SANITIZER_FLAGS[sanitizer], *ninja_build.torch_link_flags()]
    ninja_build.run_ninja(folder, units, {name: arguments})
    return folder / name


def build_program(source: Path, sanitizer: str, folder: Path = FOLDER) -> Path:
    """An executable from one `.cu` file that has a `main`."""
    units = _emulated_units([source], sanitizer)
    ninja_build.run_ninja(folder, units, {})
    program = folder / f"{source.stem}.{sanitizer}"
    objects = [folder / unit.output for unit in units]
    subprocess.run([*CXX, *SANITIZER_FLAGS[sanitizer], *objects, "-o", program], check=True)
    return program


def _library_path(name: str) -> str:
    return subprocess.run([*CXX, f"-print-file-name={name}"], capture_output=True, text=True, check=True).stdout.strip()


def environment(module: Path, sanitizer: str) -> dict[str, str]:
    """For a Python process in which `plugin.py` loads `module`."""
    variables = {**os.environ, **SANITIZER_OPTIONS, "TOOTHOPS_EMULATOR": str(module)}
    variables |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    if sanitizer in SANITIZER_LIBRARIES:
        # Python is not C++, and a sanitizer must find __cxa_throw when it starts.
        variables["LD_PRELOAD"] = " ".join(map(_library_path, (SANITIZER_LIBRARIES[sanitizer], "libstdc++.so")))
    return variables


def pytest_command(arguments: Sequence[str]) -> list[str]:
    # A sanitizer writes its report to the descriptor and exits, so pytest must not be capturing that.
    options = ["-p", "tests.emulator.plugin", "-p", "no:cacheprovider", "--capture=sys"]
    return [sys.executable, "-m", "pytest", *options, *arguments]


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in SANITIZER_FLAGS:
        sys.exit(__doc__)
    command = pytest_command(sys.argv[2:] or SHARED_CASES)
    sys.exit(subprocess.run(command, env=environment(build_module(sys.argv[1]), sys.argv[1]), cwd=ROOT).returncode)
