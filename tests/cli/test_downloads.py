"""The public data sets, in the layouts that they are downloaded in."""

import json
import weakref

import numpy as np

from tests.cli.running import toothops
from tests.mesh.samples import IOSSEG_COLOURS, obj, ply, saved, small_jaw
from toothops.mesh import Mesh, find_scans, write_ply


def scored(*arguments):
    return sorted(json.loads(toothops("evaluate", *arguments, "--json"))["scans"])


def train(*data, output):
    toothops("train", "semantic", *data, "-o", output, "--epochs", 1, "--points", 256, "--validation", 0)
    return json.loads((output / "model.json").read_text())["provenance"][-1]["training_scans"]


def test_teeth3ds_with_its_split_lists(tmp_path):
    data, results = tmp_path / "Teeth3DS", tmp_path / "results"
    lists = {}
    for part, patient, jaw, split in ((1, "0A", "upper", "training"), (2, "1B", "lower", "testing")):
        scan, name = small_jaw(jaw), f"{patient}_{jaw}"
        path = saved(data / f"data_part_{part}/{jaw}/{patient}/{name}.obj", obj(scan.mesh.vertices, scan.mesh.faces))
        labels = {"labels": scan.vertex_labels, "instances": np.unique(scan.vertex_labels, return_inverse=True)[1]}
        saved(path.with_suffix(".json"), {"id_patient": patient, "jaw": jaw, **labels})
        saved(path.with_name(f"{name}__kpt.json"), {"objects": []})
        lists[split] = saved(data / f"Teeth3DS_train_test_split/{split}_{jaw}.txt", f"{name}\n")
    saved(data / "data_part_7/upper/2C/2C_upper.obj", obj())  # The landmark challenge's test scans have no labels.

    assert train(data, lists["training"], output=tmp_path / "model") == 1
    toothops("segment", data, lists["testing"], "-o", results, "--method", "semantic")
    assert [path.name for path in results.glob("*.json")] == ["1B_lower.json"]
    assert scored(results, data, lists["testing"]) == ["data_part_2/lower/1B/1B_lower.obj"]


def test_iosseg_with_only_its_face_colours(tmp_path):
    scan = small_jaw("lower")
    colours = np.transpose([IOSSEG_COLOURS[label] for label in scan.face_labels])
    face_data = dict(zip(("red", "green", "blue"), colours, strict=True))
    for name in ("train/007_L.ply", "test/001_L.ply"):
        saved(tmp_path / name, ply(scan.mesh.vertices, scan.mesh.faces, "ascii", face_data))

    assert train(tmp_path / "train", output=tmp_path / "model") == 1
    saved(tmp_path / "results/001_L.json", {"face_labels": scan.face_labels})
    scores = json.loads(toothops("evaluate", tmp_path / "results", tmp_path / "test", "--json"))
    assert scores["mean"]["tooth_iou"] == 100


def test_a_split_of_1800_scans_is_found(tmp_path):
    names = [f"{patient:08X}_{jaw}" for patient in range(900) for jaw in ("lower", "upper")]
    paths = [saved(tmp_path / f"{name[9:]}/{name[:8]}/{name}.obj", "") for name in names]
    assert find_scans([tmp_path, saved(tmp_path / "split.txt", "\n".join(names[:1200]))]) == sorted(paths[:1200])


def test_no_command_keeps_its_scans_in_memory(tmp_path, monkeypatch):
    scan, count = small_jaw(), 12
    for patient in range(count):
        write_ply(tmp_path / "data" / f"{patient}_lower.ply", scan.mesh, scan.face_labels)
    alive, counts, validate = weakref.WeakSet(), [], Mesh.__post_init__

    def counted(mesh):
        validate(mesh)
        alive.add(mesh)
        counts.append(len(alive))

    monkeypatch.setattr(Mesh, "__post_init__", counted)
    assert train(tmp_path / "data", output=tmp_path / "model") == count
    toothops("segment", tmp_path / "data", "-o", tmp_path / "results", "--method", "semantic")
    assert len(scored(tmp_path / "results", tmp_path / "data")) == count
    assert max(counts) < 9
