"""Runs cases in pytest processes, side by side and against a deadline. One that dies is replaced."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TextIO

from benchmarks.gpu_check.plan import VARIABLE, Plan
from benchmarks.gpu_check.results import Outcome

ROOT = Path(__file__).resolve().parents[2]
NO_CASES = 5  # pytest's exit status
PYTEST = (
    *(sys.executable, "-m", "pytest", "-q", "--tb=short", "--no-summary", "--capture=sys"),
    *("--continue-on-collection-errors", "-p", "no:cacheprovider", "-p", "no:faulthandler"),
    *("-p", "benchmarks.gpu_check.plugin"),
)


def start(command: Sequence[str], log: TextIO, environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
    log.flush()
    variables = {**os.environ, "PYTHONUNBUFFERED": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **environment}
    return subprocess.Popen(
        command, cwd=ROOT, env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
    )


def stop(process: subprocess.Popen[bytes]) -> None:
    """With its children: compilers, or the program under a sanitizer."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    with suppress(subprocess.TimeoutExpired):  # a process stuck in the driver cannot be killed
        process.wait(2)


class _Shard:
    def __init__(self, command: Sequence[str], plan: Plan, environment: Mapping[str, str]) -> None:
        self.command, self.plan, self.environment = command, plan, environment
        self.output = Path(plan.journal).with_suffix(".log")
        self.cases: int | None = None
        self.launch()

    def launch(self) -> None:
        Path(self.plan.journal).write_text("")
        with self.output.open("w") as log:
            self.process = start(self.command, log, {**self.environment, VARIABLE: json.dumps(asdict(self.plan))})

    def _events(self) -> list[tuple[str, Any]]:
        *whole_lines, _ = Path(self.plan.journal).read_text().split("\n")
        return [json.loads(line) for line in whole_lines]

    def finish(self, outcome: Outcome, log: TextIO) -> bool:
        """Ends the process and adds what it found. Returns whether a new one can take the shard further."""
        code = self.process.poll()
        stop(self.process)
        output = self.output.read_text(errors="replace")
        log.write(output)
        started, running, known_failures = 0, None, len(outcome.failures)
        for event, value in self._events():
            started += event == "started"
            outcome.passed += event == "passed"
            outcome.skipped += event == "skipped"
            if event == "collected":
                self.cases = value
            elif event == "row":
                outcome.rows.append(value)
            elif event in ("failed", "broken"):
                outcome.failures.append(value)
            if event in ("started", "passed", "skipped", "failed"):
                running = value if event == "started" else None

        if code is None:
            outcome.out_of_time = True
            started -= running is not None
        elif running:
            hung = "Timeout (" in output
            cause = f"hung for {self.plan.case_seconds:.0f} s" if hung else f"the process died with status {code}"
            outcome.failures.append(f"{running}: {cause}")
        elif code not in (0, NO_CASES) and len(outcome.failures) == known_failures:
            last_line = output.strip().rpartition("\n")[2]
            outcome.failures.append(f"the process ended with status {code}: {last_line[:400]}")
        self.plan = replace(self.plan, skip_first=self.plan.skip_first + started)
        return code is not None and started > 0 and self.left > 0

    @property
    def left(self) -> int:
        return (self.cases or 0) - self.plan.skip_first


def run_cases(
    command: Sequence[str], plan: Plan, environment: Mapping[str, str], deadline: float, scratch: Path, log: TextIO
) -> Outcome:
    """`command` holds PYTEST and its arguments, perhaps under a sanitizer. `deadline` is a `time.time()`."""
    outcome = Outcome()
    plans = [replace(plan, shard=shard, journal=str(scratch / f"{shard}.jsonl")) for shard in range(plan.shards)]
    shards = [_Shard(command, own, environment) for own in plans]
    running = list(shards)
    try:
        while running and time.time() < deadline:
            time.sleep(0.05)
            for shard in [shard for shard in running if shard.process.poll() is not None]:
                if shard.finish(outcome, log):
                    shard.launch()
                else:
                    running.remove(shard)
    finally:
        for shard in running:
            shard.finish(outcome, log)
    outcome.not_run = sum(shard.left for shard in shards)
    outcome.out_of_time |= outcome.not_run > 0
    return outcome
