"""Time and memory of segmenting through each interface: `python -m benchmarks.interfaces 20000 200000 2000000`."""

import argparse
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.reading import write_binary_stl
from benchmarks.report import table
from benchmarks.studies.awkward import subdivided
from python_models.training.augment import LabelledJaw
from toothops.mesh import write_ply
from toothops.models import Model, ToothPicker, annotation_views, load_model, segment
from toothops.synthetic import JawConfig, generate_jaw

_FINEST_FACES = 400_000  # Finer jaws are subdivided, which is quicker than generating them.
_PEAK = "print(next(line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM')))"


def jaw_of(faces: int) -> LabelledJaw:
    """A generated upper jaw with about this many faces."""
    if faces > _FINEST_FACES:
        return subdivided(jaw_of(faces // 4))
    at_one_mm = len(generate_jaw(0, "upper", JawConfig(spacing=1.0)).mesh.faces)
    scan = generate_jaw(0, "upper", JawConfig(spacing=math.sqrt(at_one_mm / faces)))
    return LabelledJaw(scan.mesh, scan.face_labels)


def seconds(call: Callable[[], object], repeats: int) -> str:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return f"{median(times):.2f} s"


def process(statement: str, *arguments: str | Path) -> str:
    """Wall time and peak memory of a whole process."""
    program = f"try: {statement}\nfinally: {_PEAK}"
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", program, *map(str, arguments)], text=True)
    return f"{time.perf_counter() - start:.2f} s, {int(output.split()[-1]) / 1e3:,.0f} MB"


command = partial(process, "from python_models.cli import main; main()")


def measure(faces: int, model: Model, folder: Path) -> dict[str, str]:
    jaw, scan, results = jaw_of(faces), folder / "scan.stl", folder / "results"
    write_binary_stl(scan, jaw.mesh)
    write_ply(folder / "truth" / "scan.ply", jaw.mesh, jaw.labels)
    timed = partial(seconds, repeats=3 if faces <= _FINEST_FACES else 1)
    picker, point = ToothPicker(scan, model), jaw.mesh.face_centres()[jaw.labels == 16].mean(0)
    return {
        "Faces": f"{len(jaw.labels):,}",
        "`segment(path, model).write(...)`": timed(lambda: segment(scan, model).write(folder, "python")),
        **{
            f'`segment(mesh, model, method="{method}")`': timed(partial(segment, jaw.mesh, model, method=method))
            for method in ("full", "darch", "semantic")
        },
        "`ToothPicker(path, model)`": timed(partial(ToothPicker, scan, model)),
        "`picker.mask(point)`": timed(partial(picker.mask, point)),
        "`annotation_views(mesh)`": timed(partial(annotation_views, jaw.mesh)),
        "`toothops segment`": command("segment", scan, "-o", results),
        "`toothops evaluate`": command("evaluate", results, folder / "truth"),
    }


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faces", type=int, nargs="+")
    columns, model = [], load_model()
    for faces in parser.parse_args(arguments).faces:
        with tempfile.TemporaryDirectory() as folder:
            columns.append(measure(faces, model, Path(folder)))
    header, *rows = ([name, *(column[name] for column in columns)] for name in columns[0])
    print(table(header, rows))
    print(f"load_model(): {seconds(load_model, 3)}; toothops --help: {command('--help')}; info: {command('info')}")
    for statement in ("import torch", "import toothops", "import toothops.models"):
        print(f"{statement}: {process(statement)}")


if __name__ == "__main__":
    main()
