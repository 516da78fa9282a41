"""Time and peak memory of a run against the number of scans: `python -m benchmarks.scale adapt 10 30`."""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.interfaces import command, jaw_of
from benchmarks.reading import write_binary_stl, write_obj
from toothops.mesh import faces_to_vertices

_RUNS = {"adapt": ["adapt"], "train": ["train", "semantic", "--epochs", "1"]}


def write_scans(folder: Path, run: str, count: int, faces: int) -> None:
    """One generated jaw under `count` patients' names: a clinic's STL files, or for training Teeth3DS's layout."""
    jaw, originals = jaw_of(faces), folder / "originals"
    originals.mkdir()
    if run == "adapt":
        write_binary_stl(originals / "scan.stl", jaw.mesh)
    else:
        write_obj(originals / "scan.obj", jaw.mesh)
        labels = faces_to_vertices(jaw.mesh, jaw.labels).tolist()
        (originals / "scan.json").write_text(json.dumps({"jaw": "upper", "labels": labels}))
    for patient in range(count):
        (own := folder / "scans" / "upper" / str(patient)).mkdir(parents=True)
        for file in originals.iterdir():
            (own / f"{patient}_upper{file.suffix}").hardlink_to(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=_RUNS)
    parser.add_argument("scans", type=int, nargs="+")
    parser.add_argument("--faces", type=int, default=200_000)
    arguments = parser.parse_args()
    for count in arguments.scans:
        with tempfile.TemporaryDirectory() as folder:
            write_scans(Path(folder), arguments.run, count, arguments.faces)
            cost = command(*_RUNS[arguments.run], Path(folder, "scans"), "-o", Path(folder, "model"))
            record = json.loads(Path(folder, "model", "model.json").read_text())["provenance"][-1]
        early = ", but a check ended it early" if record.get("kept_source") else ""
        print(f"{count} scans: {cost}{early}", flush=True)


if __name__ == "__main__":
    main()
