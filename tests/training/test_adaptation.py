import copy
import json
from dataclasses import asdict, replace
from io import BytesIO
from pathlib import Path

import pytest
import torch
import trimesh
from safetensors.torch import load_file

from python_models.pipeline.locate import locate
from python_models.pipeline.model import DESCRIPTION_FILE, save_model
from python_models.semantic import PRESETS, FaceLevel, SemanticConfig, build_network
from python_models.training import adapt_run
from python_models.training.adapt_check import hold_out
from python_models.training.adapt_run import Adaptation
from python_models.training.adapt_scans import ClinicScan, ScanPreparer
from python_models.training.checkpoint import Checkpoint
from tests.jaws import write_jaws
from toothops.models import MatsConfig, Reporter, Schedule, adapt, load_model, segment

BRIEF = Schedule(epochs=2, learning_rate=1e-4, weight_decay=0.0)


class Listener(Reporter):
    def __init__(self):
        self.notes, self.failures = [], []

    def note(self, text):
        self.notes.append(text)

    def failure(self, text):
        self.failures.append(text)


@pytest.fixture(scope="module")
def shipped():
    return load_model(device="cpu")


@pytest.fixture(scope="module")
def scans(shipped, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    return ScanPreparer(shipped, "distill", BytesIO()).prepare(write_jaws(folder, labelled=False), Reporter())


@pytest.fixture
def sparse(shipped):
    """The shipped weights on a fraction of the points that they were trained on: quick, and with much to learn."""
    darch = copy.deepcopy(shipped.darch)
    darch.config = replace(darch.config, points=4000)
    return replace(shipped, config=replace(shipped.config, points=2000), darch=darch)


def run(source, scans, method, folder, schedule=BRIEF, *, resume=False, reporter=None):
    checkpoint = Checkpoint(folder, {}, resume)
    return Adaptation(source, method, schedule, MatsConfig(), checkpoint, reporter or Reporter()).run(scans)


def changed_kinds(before, after):
    def kind(name):
        owner, _, tensor = name.rpartition(".")
        if isinstance(before.network.get_submodule(owner), torch.nn.BatchNorm1d):
            return "norms" if tensor in ("weight", "bias") else "statistics"
        return "classifier" if owner == "classifier" else "body"

    old, new = before.network.state_dict(), after.network.state_dict()
    return {kind(name) for name in old if not torch.equal(old[name], new[name])}


@pytest.mark.parametrize(
    ("method", "kinds"),
    [
        ("source", set()),
        ("norm", {"statistics"}),
        ("tent", {"statistics", "norms"}),
        ("shot", {"norms", "body"}),
        *((method, {"norms", "body", "classifier"}) for method in ("adami", "ss-sfda", "mats", "supervised")),
    ],
)
def test_each_method_changes_what_it_should(sparse, scans, tmp_path, method, kinds):
    adapted = run(sparse, scans, method, tmp_path).model
    assert changed_kinds(sparse, adapted) == kinds
    assert (adapted.face_level is not None) == (method == "supervised")
    assert all(parameter.requires_grad for module in adapted.modules() for parameter in module.parameters())


def test_the_default_keeps_the_source_when_the_trial_harms(sparse, scans, tmp_path):
    outcome = run(sparse, scans, "distill", tmp_path, replace(BRIEF, learning_rate=0.03))
    assert outcome.model is sparse
    assert outcome.verdict.startswith("Kept the source model's weights: adapting did not help.")
    assert len(outcome.history) == 1


def test_parts_that_lose_in_their_check_go_back_to_the_source(sparse, scans, tmp_path, monkeypatch):
    monkeypatch.setattr(adapt_run, "agreements", lambda models, _: [90, 95 if models[1].face_level else 85])
    monkeypatch.setattr(adapt_run, "pipeline_agreements", lambda *_: [98, 97])
    outcome = run(sparse, scans, "distill", tmp_path)
    assert not outcome.kept_source
    assert replace(outcome.model, face_level=None, locator=None).digest() == sparse.digest()
    assert outcome.model.face_level.rounds[0].trust.weight.any()
    assert "only the face level" in outcome.verdict
    assert "the source's segmentor was kept" in outcome.verdict


def test_the_default_keeps_what_helps_and_resumes_in_each_stage(sparse, scans, tmp_path):
    class CtrlC(Reporter):
        def note(self, text):
            if text.startswith("Epoch 1/"):
                raise KeyboardInterrupt

    schedule = replace(BRIEF, epochs=6)
    whole = run(sparse, scans, "distill", tmp_path / "whole", schedule)
    assert changed_kinds(sparse, whole.model) == {"norms", "body", "classifier"}
    old, new = (model.darch.state_dict() for model in (sparse, whole.model))
    assert {name.split(".")[0] for name in old if not torch.equal(old[name], new[name])} == {"segmentor"}
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            run(sparse, scans, "distill", tmp_path, schedule, resume=True, reporter=CtrlC())
    resumed = run(sparse, scans, "distill", tmp_path, schedule, resume=True, reporter=CtrlC())
    assert (resumed.verdict, resumed.history) == (whole.verdict, whole.history)
    assert resumed.model.digest() == whole.model.digest()

    save_model(resumed.model, tmp_path / "saved")
    models = (tmp_path / "saved", whole.model, replace(whole.model, face_level=None))
    saved, adapted, without = (segment(scans[0].path, model, method="semantic").face_labels for model in models)
    assert (saved == adapted).all()
    assert (saved != without).any()


@pytest.mark.parametrize(
    ("names", "held"),
    [
        (["a_upper", "a_lower", "b_upper", "b_lower", "c_upper"], ["b_upper", "b_lower"]),
        (["a_upper", "a_lower"], ["a_lower"]),
        (list("abcdefgh"), ["b", "f"]),
    ],
)
def test_the_check_holds_out_whole_patients(names, held):
    parts = hold_out([ClinicScan(Path(name), None, "upper", 1.0) for name in names])
    assert [[scan.path.name for scan in part] for part in parts] == [[name for name in names if name not in held], held]


def test_pseudo_labels_ignore_the_files_own(shipped, scans, tmp_path):
    (path,) = write_jaws(tmp_path, 1, labelled=True)
    path.with_suffix(".json").write_text(json.dumps({"jaw": "lower", "labels": [99]})[:-3])
    (scan,) = ScanPreparer(shipped, "distill", BytesIO()).prepare([path], Reporter())
    assert (scan.labels() == scans[0].labels()).all()


def test_junk_is_skipped_and_only_the_report_knows_the_scans(sparse, tmp_path):
    upper, _ = write_jaws(tmp_path / "Clinic4711")
    (upper.parent / "empty.stl").touch()
    trimesh.creation.box((30, 30, 30)).export(upper.parent / "box.stl")
    upper.rename(upper.with_stem("<b>Patient4711_upper"))
    adapt(upper.parent, tmp_path / "model", sparse, BRIEF, reporter=(heard := Listener()))
    assert [Path(text.split(":")[0]).stem for text in heard.failures] == ["box", "empty"]

    page = (tmp_path / "model-report.html").read_text()
    assert "&lt;b&gt;Patient4711_upper.ply" in page
    assert "<b>" not in page
    assert page.count("data:image/png") == 1 + 2 * 2

    def shapes(folder):
        weights = ((file.name, load_file(file)) for file in folder.iterdir() if file.name != DESCRIPTION_FILE)
        return {file: {name: tensor.shape for name, tensor in tensors.items()} for file, tensors in weights}

    save_model(replace(sparse, face_level=FaceLevel(32), locator=copy.deepcopy(sparse.network)), tmp_path / "untrained")
    assert shapes(tmp_path / "model") == shapes(tmp_path / "untrained")
    assert not any(b"t4711" in file.read_bytes() for file in (tmp_path / "model").iterdir())
    *earlier, record = json.loads((tmp_path / "model" / DESCRIPTION_FILE).read_text())["provenance"]
    assert earlier == sparse.provenance
    assert record.keys() == {"run", "method", "scans", "kept_source", "torch", *asdict(BRIEF), *asdict(MatsConfig())}
    assert record["scans"] == 2


@pytest.mark.parametrize("preset", PRESETS)
def test_either_preset_learns_a_face_level_in_mixed_precision(shipped, scans, tmp_path, preset):
    config = SemanticConfig(preset, points=256)
    source = replace(shipped, network=build_network(config).eval(), config=config)
    adapted = run(source, scans, "supervised", tmp_path, replace(BRIEF, epochs=1, mixed_precision=True)).model
    assert adapted.face_level.rounds[0].trust.weight.any()
    save_model(adapted, tmp_path)
    assert load_model(tmp_path, "cpu").digest() == adapted.digest()


def test_even_a_ruined_network_leaves_pose_and_jaw_as_the_source_finds_them(sparse, scans, tmp_path):
    once = run(sparse, scans, "mats", tmp_path, replace(BRIEF, learning_rate=0.01)).model
    save_model(run(once, scans, "norm", tmp_path).model, tmp_path)
    twice, mesh = load_model(tmp_path, "cpu"), scans[0].posed()
    before, after, unguarded = (locate(mesh, model) for model in (sparse, twice, replace(twice, locator=None)))
    assert (after.jaw, after.confidence) == (before.jaw, before.confidence)
    assert unguarded.confidence != before.confidence


def test_one_scan_leaves_nothing_to_check_on(sparse, scans, tmp_path):
    outcome = run(sparse, scans[:1], "distill", tmp_path)
    assert outcome.model is sparse
    assert "one scan" in outcome.verdict


@pytest.mark.parametrize(
    ("report", "message"),
    [("model/report.html", "outside the model's folder"), ("scan.stl", "ends in .html"), ("old.html", "exists")],
)
def test_the_report_replaces_nothing_and_stays_out_of_the_model(shipped, tmp_path, report, message):
    for name in ("scan.stl", "old.html"):
        (tmp_path / name).touch()
    with pytest.raises((ValueError, FileExistsError), match=message):
        adapt(tmp_path / "scan.stl", tmp_path / "model", shipped, report=tmp_path / report)
