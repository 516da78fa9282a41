"""The stages, in order, each with its share of the time."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TextIO

from benchmarks.gpu_check.plan import Plan
from benchmarks.gpu_check.results import Outcome
from benchmarks.gpu_check.workers import PYTEST, run_cases, start, stop
from csrc import ninja_build

GPU_TESTS = ("tests/ops", "tests/nn/test_layers.py", "tests/training/test_step.py")
SMALL_CASES = {"TOOTHOPS_SMALL_CASES": "1"}
DRY_RUN_CASES = 8

# Patterns for the ids of cases. A benchmark's ends with its contender.
ON_GPU = r"cuda|gpu|listed_variant|replayed_steps"
# Without graph capture, which needs the caching allocator, and the test that trips an assertion.
UNDER_SANITIZER = r"^(?!.*cuda_graph).*cuda"
OURS = r": toothops[^:]*$"
PEERS = rf"^(?!.*{OURS})"
COMPILED_PEERS = r": (torch\.compile|flashlib|torch-fps|cupy-knn)[^:]*$"


@dataclass(frozen=True)
class Run:
    dry: bool
    deadline: float
    time_scale: float
    scratch: Path
    log: TextIO

    @property
    def device(self) -> str:
        return "cpu" if self.dry else "cuda"

    @property
    def shards(self) -> int:
        """Each holds a CUDA context and its tensors, so eight are enough for a 24 GB card."""
        return 1 if self.dry else min(max(len(os.sched_getaffinity(0)) // 2, 1), 8)

    def cases(self, command: Sequence[str], plan: Plan, environment: Mapping[str, str]) -> Outcome:
        plan = replace(plan, case_seconds=plan.case_seconds * self.time_scale)
        if plan.shards > 1:
            environment = {"OMP_NUM_THREADS": "2", "TORCHINDUCTOR_COMPILE_THREADS": "1", **environment}
        if self.dry:
            environment = {"CUDA_VISIBLE_DEVICES": "", **SMALL_CASES, **environment}
        return run_cases(command, plan, environment, self.deadline, self.scratch, self.log)

    def logged(self) -> str:
        self.log.flush()
        return Path(self.log.name).read_text(errors="replace")


def build(run: Run) -> Outcome:
    process = start([sys.executable, "-m", "benchmarks.gpu_check.build"], run.log, {})
    try:
        code = process.wait(run.deadline - time.time())
    except subprocess.TimeoutExpired:
        return Outcome(out_of_time=True, not_run=1)
    finally:
        stop(process)
    if code == 0:
        return Outcome(passed=1)
    return Outcome(failures=re.findall(r".*\berror\b ?:.*", run.logged()) or [run.logged()[-400:]])


def _op_tests(run: Run, wanted: str, wrapper: Sequence[str], environment: Mapping[str, str]) -> Outcome:
    plan = Plan(30, r"\[cpu", DRY_RUN_CASES) if run.dry else Plan(30, wanted, shards=run.shards)
    # For the deterministic switch. cuBLAS reads it once, before any test could set it.
    return run.cases([*wrapper, *PYTEST, *GPU_TESTS], plan, {"CUBLAS_WORKSPACE_CONFIG": ":4096:8", **environment})


def tests(run: Run) -> Outcome:
    return _op_tests(run, ON_GPU, [], {})


def _find_sanitizer() -> str | None:
    nvcc = ninja_build.find_nvcc()
    beside_nvcc = [str(Path(nvcc).resolve().parent)] if nvcc else []
    return shutil.which(
        "compute-sanitizer", path=os.pathsep.join([*os.get_exec_path(), *beside_nvcc, "/usr/local/cuda/bin"])
    )


def sanitize(tool: str, run: Run) -> Outcome:
    # Torch's allocator hands out pieces of large blocks, inside which memcheck would miss an overrun.
    environment = SMALL_CASES | ({"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"} if tool == "memcheck" else {})
    if run.dry:
        return _op_tests(run, UNDER_SANITIZER, [], environment)
    sanitizer = _find_sanitizer()
    if sanitizer is None:
        return Outcome(failures=["compute-sanitizer was not found. It comes with the CUDA toolkit."])
    wrapper = [sanitizer, "--tool", tool, "--error-exitcode", "86", "--print-limit", "20"]
    wrapper += ["--kernel-name", "kns=toothops", "--show-backtrace", "device"]
    wrapper += ["--launch-timeout", "0"]  # importing torch can outlast its wait for the first CUDA call
    if tool == "memcheck":
        wrapper += ["--report-api-errors", "no"]  # torch probes the driver; toothops checks its own calls
    outcome = _op_tests(run, UNDER_SANITIZER, wrapper, environment)
    outcome.failures[:0] = sanitizer_findings(run.logged())
    if outcome.status == "passed" and "SUMMARY: 0 " not in run.logged():
        outcome.failures.append("compute-sanitizer gave no summary, so it may have checked nothing")
    return outcome


def sanitizer_findings(log: str) -> list[str]:
    """The first lines of each report. Warnings count, and so do the reports of a process that ran out of time."""
    reports = re.findall(r"(?<!=)={9} (\S.*(?:\n={9}  +\S.*){0,2})", log)
    routine = re.compile(r"COMPUTE-SANITIZER|\w+ SUMMARY: 0 ")
    return list(dict.fromkeys(re.sub(r"={9} +", "", report) for report in reports if not routine.match(report)))


def _benchmarks(run: Run, plan: Plan, *options: str) -> Outcome:
    command = [*PYTEST, "-p", "pytest_benchmark.plugin", "benchmarks", "--benchmark-quiet", "--device", run.device]
    return run.cases([*command, "--tiers", "tiny" if run.dry else "paper,sweep", *options], plan, {})


def _timed(run: Run, plan: Plan) -> Outcome:
    results = run.scratch / "results.json"
    outcome = _benchmarks(run, plan, "--seconds", "0" if run.dry else "0.1", f"--results={results}")
    if results.exists() and results.stat().st_size:
        outcome.machine = json.loads(results.read_text())["machine"]
    return outcome


def timings(run: Run) -> Outcome:
    return _timed(run, Plan(25, OURS))


def peers(run: Run) -> Outcome:
    if run.shards > 1:
        # Compiling takes far longer than timing, so a pass on all cores first fills the compilers' disk caches.
        warm_up = replace(run, deadline=time.time() + 0.4 * (run.deadline - time.time()))
        _benchmarks(warm_up, Plan(60, COMPILED_PEERS, shards=run.shards), "--seconds", "0")
        run.log.write("\nThe warm-up ends here; its times are not kept.\n")
    return _timed(run, Plan(40, PEERS))


def sweep(run: Run) -> Outcome:
    command = [*PYTEST, "--noconftest", "benchmarks/gpu_check/sweep.py"]
    return run.cases(command, Plan(15), {"TOOTHOPS_SWEEP_DEVICE": run.device})


# With the search for the GPU, these seconds add up to less than eight minutes. Peers come last, and get what is left.
STAGES: dict[str, tuple[Callable[[Run], Outcome], int]] = {
    "build": (build, 90),
    "tests": (tests, 60),
    "memcheck": (partial(sanitize, "memcheck"), 55),
    "racecheck": (partial(sanitize, "racecheck"), 55),
    "timings": (timings, 45),
    "sweep": (sweep, 35),
    "peers": (peers, 105),
}
