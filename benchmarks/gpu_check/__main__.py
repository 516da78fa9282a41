"""Builds, tests, sanitizes and times the CUDA kernels on this machine's GPU, and writes one results file."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.gpu_check.results import Results
from benchmarks.gpu_check.stages import STAGES, Run
from benchmarks.gpu_check.workers import ROOT

PROBE_SECONDS = 30
PROBE = "import torch; print('%d.%d' % torch.cuda.get_device_capability(), torch.cuda.get_device_name())"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=list(STAGES), help="default: all, in this order")
    parser.add_argument(
        "--results", type=Path, help="the file to write or add to; default: benchmarks/results/GPU.json"
    )
    parser.add_argument("--logs", type=Path, default=ROOT / "build/gpu-check", help="gets one log a stage")
    parser.add_argument("--time-scale", type=float, default=1, help="multiplies every time limit")
    parser.add_argument("--dry-run", action="store_true", help="rehearse on the CPU, with tiny cases")
    arguments = parser.parse_args()
    if not 0 < arguments.time_scale <= 1000:
        parser.error("--time-scale must be above 0 and at most 1000")
    return arguments


def find_gpu(seconds: float) -> tuple[str, str]:
    """Its compute capability and name. This process never touches CUDA, so that no fault can take it down."""
    try:
        probe = subprocess.run([sys.executable, "-c", PROBE], capture_output=True, text=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        sys.exit(f"gpu-check: torch did not reach a GPU in {seconds:.0f} s.")
    if probe.returncode:
        reason = probe.stderr.strip().rpartition("\n")[2]
        sys.exit(f"gpu-check: torch finds no GPU ({reason}). --dry-run rehearses on the CPU.")
    capability, name = probe.stdout.strip().splitlines()[-1].split(maxsplit=1)
    return capability, name


def main() -> int:
    arguments = parse_arguments()
    if arguments.dry_run:
        machine, path = {"device": "cpu"}, arguments.logs / "dry-run.json"
    else:
        capability, name = find_gpu(PROBE_SECONDS * arguments.time_scale)
        os.environ["TORCH_CUDA_ARCH_LIST"], os.environ["TOOTHOPS_CUDA"] = capability, "1"
        machine = {"device": "cuda", "name": name}
        path = ROOT / "benchmarks/results" / f"{re.sub('[^a-z0-9]+', '-', name.lower())}.json"
    try:
        results = Results(arguments.results or path, machine, dry_run=arguments.dry_run)
        arguments.logs.mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError) as error:
        sys.exit(f"gpu-check: {error}")

    deadline, all_well = time.time(), True
    for name in [name for name in STAGES if name in arguments.stages]:
        stage, seconds = STAGES[name]
        # Time that a stage leaves goes to the next.
        deadline, start = deadline + seconds * arguments.time_scale, time.time()
        with tempfile.TemporaryDirectory() as scratch, (arguments.logs / f"{name}.log").open("w") as log:
            outcome = stage(Run(arguments.dry_run, deadline, arguments.time_scale, Path(scratch), log))
        print(results.record(name, outcome, time.time() - start), flush=True)
        all_well &= outcome.status == "passed"
    print(f"{'Dry run on the CPU. ' * arguments.dry_run}Results: {results.path}. Logs: {arguments.logs}")
    return 0 if all_well else 1


if __name__ == "__main__":
    sys.exit(main())
