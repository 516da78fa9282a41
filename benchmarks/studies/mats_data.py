"""The MATS study's models and scans. What is slow to make is kept in the work folder."""

import pickle
from dataclasses import dataclass, replace
from functools import cache, partial
from io import BytesIO
from pathlib import Path

import numpy as np
import trimesh

from python_models.pipeline.model import DESCRIPTION_FILE, Model, load_model
from python_models.pipeline.report import Reporter
from python_models.training.adapt_scans import ClinicScan, ScanPreparer
from python_models.training.darch import train_darch
from python_models.training.scans import patient_of
from python_models.training.schedule import SOURCE_SCHEDULE, Method
from python_models.training.source import train_semantic
from toothops import fdi
from toothops.mesh import atomic_write, find_scans, read_mesh, write_ply
from toothops.synthetic import JawConfig, generate_jaw

GENERATED = {
    "normal": JawConfig(spacing=0.7),
    "diastema": JawConfig(gaps=3, spacing=0.7),
    "defects": JawConfig(defects=3, spacing=0.7),
    "eruption": JawConfig(displaced=3, spacing=0.7),
}
GENERATED_JAWS = 6

# These Teeth3DS jaws may carry another model's predictions: they are adapted to, but their labels are never used.
_UNTRUSTED = (
    "013TXGFK",
    "0140W3ND",
    "01A6HAN6",
    "51MXL2ZA",
    "CLNVA9MZ",
    "J1A5FRQN",
    "Q5GSR6N2",
    "VVUXTBF8",
    "ZGH1UT1Q",
)


def trusted_scans(data: Path | list[Path]) -> list[Path]:
    """The scans whose labels may be scored."""
    return [path for path in find_scans(data) if not path.name.startswith(_UNTRUSTED)]


@dataclass(frozen=True)
class Workspace:
    """`data` holds the folders iosseg-train, iosseg-test, wei546, teeth3ds and meshs."""

    data: Path
    work: Path

    @cache  # noqa: B019 (one workspace lives as long as the process)
    def model(self, name: str) -> Model:
        if name == "shipped":
            return load_model()
        folder = self.work / name
        if not (folder / DESCRIPTION_FILE).exists():
            self._train(name, folder)
        return load_model(folder)

    def paths(self, target: str) -> list[Path]:
        """The scans that a clinic would give to `adapt`."""
        if target in GENERATED:
            return self._generated(target)
        if target in ("iosseg", "training"):  # The first is scored on the test split, the second on these scans.
            return find_scans(self.data / "iosseg-train")[:10]
        if target == "junk":
            return self._junk()
        return find_scans(self.data / target)

    def scored_paths(self, target: str) -> list[Path]:
        if target == "iosseg":
            return find_scans(self.data / "iosseg-test")[:30]
        return trusted_scans(self.paths(target))

    def scans(self, model: str, target: str, method: Method) -> list[ClinicScan]:
        """The usable scans, prepared as `adapt` prepares them, but only once."""
        kind = method if method in ("distill", "supervised") else "source"
        listing = self.work / "scans" / f"{model}-{target}-{kind}.pickle"
        if not listing.exists():
            paths = self.scored_paths(target) if kind == "supervised" else self.paths(target)
            scans = ScanPreparer(self.model(model), kind, BytesIO()).prepare(paths, Reporter())
            scans = [replace(scan, labels=partial(np.copy, scan.labels())) if scan.labels else scan for scan in scans]
            atomic_write(listing, pickle.dumps(scans))
        return pickle.loads(listing.read_bytes())

    def _train(self, name: str, folder: Path) -> None:
        """The source model is the DArch study's: a semantic network, a detector, then a segmentor on all masks."""
        paths = find_scans(self.data / "iosseg-train")
        match name:
            case "semantic":
                train_semantic(paths, folder, schedule=replace(SOURCE_SCHEDULE, epochs=90), resume=True)
            case "weak":
                train_darch(paths, folder, model=self.model("semantic"), mask_share=0.2, resume=True)
            case "source":
                train_darch(paths, folder, model=self.model("weak"), keep="detector", resume=True)
            case "source-30":
                patients = sorted(set(map(patient_of, paths)))
                kept = np.random.default_rng(0).permutation(patients)[: round(0.3 * len(patients))]
                few, schedule = (
                    [path for path in paths if patient_of(path) in kept],
                    replace(SOURCE_SCHEDULE, epochs=25),
                )
                train_semantic(few, folder, schedule=schedule, validation_share=0, resume=True)

    def _generated(self, target: str) -> list[Path]:
        paths = []
        for seed in range(GENERATED_JAWS):
            jaw = fdi.JAWS[seed % 2]
            paths.append(self.work / "generated" / target / f"{seed}_{jaw}.ply")
            if not paths[-1].exists():
                scan = generate_jaw(seed, jaw, GENERATED[target])
                write_ply(paths[-1], scan.mesh, scan.face_labels)
        return paths

    def _junk(self) -> list[Path]:
        """An empty file, a cut-off one, a ring of a jaw's size, half an arch, and a lower jaw named as an upper."""
        folder, source = self.work / "junk", self.data / "wei546" / "1_lower.ply"
        atomic_write(folder / "empty.stl", b"")
        atomic_write(folder / "cut_off.ply", source.read_bytes()[:5000])
        trimesh.creation.torus(25, 6).export(folder / "ring.stl")
        mesh = read_mesh(source)
        trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).export(folder / "misnamed_upper.stl")
        across = mesh.face_centres()[:, np.ptp(mesh.vertices, axis=0).argmax()]
        trimesh.Trimesh(mesh.vertices, mesh.faces[across < np.median(across)]).export(folder / "half.stl")
        return find_scans(folder)
