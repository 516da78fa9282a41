"""`toothops segment`, by how long idle threads spin: `python -m benchmarks.busy [--rival]`."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

from benchmarks.interfaces import jaw_of, seconds
from benchmarks.reading import write_binary_stl

_SCANS = 3
_FACES = 20_000
_SPIN_COUNTS = ("300000", "1000")  # OpenMP's own, and the commands'.


@contextmanager
def busy_core() -> Iterator[None]:
    """A loop in a session of its own, as another user's job is: Linux shares the cores between sessions first."""
    with subprocess.Popen(["sh", "-c", "while :; do :; done"], start_new_session=True) as loop:
        try:
            yield
        finally:
            loop.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rival", action="store_true", help="keep one core busy meanwhile")
    rival, mesh = parser.parse_args().rival, jaw_of(_FACES).mesh
    with tempfile.TemporaryDirectory() as folder, busy_core() if rival else nullcontext():
        for index in range(_SCANS):
            write_binary_stl(Path(folder, f"{index}.stl"), mesh)
        command = [sys.executable, "-m", "python_models.cli", "segment", folder, "-o", f"{folder}/out", "--overwrite"]
        for count in _SPIN_COUNTS:
            run = partial(subprocess.check_output, command, env=os.environ | {"GOMP_SPINCOUNT": count})
            print(f"GOMP_SPINCOUNT={count}: {seconds(run, 1 if rival else 3)}")


if __name__ == "__main__":
    main()
