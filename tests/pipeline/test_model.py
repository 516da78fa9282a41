import json
import shutil

import pytest
import torch

from python_models.pipeline.model import DARCH_FILE, DESCRIPTION_FILE, SHIPPED, WEIGHTS_FILE
from toothops.models import ModelError, load_model, save_model


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SHIPPED, tmp_path / "model")


def test_a_saved_model_loads_unchanged(tmp_path):
    save_model(load_model(), tmp_path)
    for name in (DESCRIPTION_FILE, WEIGHTS_FILE, DARCH_FILE):
        assert (tmp_path / name).read_bytes() == (SHIPPED / name).read_bytes()


def test_the_shipped_model_is_small_and_has_a_prior_for_each_jaw():
    assert sum(file.stat().st_size for file in SHIPPED.parent.rglob("*")) < 15e6
    upper, lower = load_model().source.priors
    assert upper[1:17].sum() > 0.3 and upper[17:].sum() == 0
    assert lower[17:].sum() > 0.3 and lower[1:17].sum() == 0


def test_loading_leaves_the_random_state_alone():
    before = torch.get_rng_state()
    load_model()
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("name", [DESCRIPTION_FILE, WEIGHTS_FILE, DARCH_FILE])
def test_a_truncated_or_missing_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:200])
    with pytest.raises(ModelError, match="damaged"):
        load_model(folder)
    (folder / name).unlink()
    with pytest.raises(ModelError, match=f"not a model folder: {name}"):
        load_model(folder)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda content: content.update(format_version=2), "format version 2"),
        (lambda content: content.pop("semantic"), "'semantic' is missing"),
        (lambda content: content["semantic"]["config"].update(preset="paper"), "damaged"),
        (lambda content: content["semantic"]["config"].update(points=-1), "points must be"),
        (lambda content: content["semantic"]["config"].update(max_density=None), "max_density must be a number"),
        (lambda content: content["darch"]["config"].update(depth=float("inf")), "depth must be a number"),
    ],
)
def test_a_wrong_description_is_refused(folder, edit, message):
    content = json.loads((folder / DESCRIPTION_FILE).read_text())
    edit(content)
    (folder / DESCRIPTION_FILE).write_text(json.dumps(content))
    with pytest.raises(ModelError, match=message):
        load_model(folder)


def test_a_description_as_people_save_it_loads_the_same(folder):
    text = (folder / DESCRIPTION_FILE).read_text()
    for plain, typed in (('"points": 10000', '"Points": "10000.0"'), ('"compact"', '"Compact"'), (": 1,", ': "1",')):
        assert plain in text
        text = text.replace(plain, typed)
    (folder / DESCRIPTION_FILE).write_text(text, "utf-8-sig", newline="\r\n")
    assert load_model(folder).config == load_model().config


@pytest.mark.parametrize("device", ["cuda:99", "abacus"])
def test_an_absent_device_is_named(device):
    with pytest.raises(ValueError, match=f"'{device}' is not present"):
        load_model(device=device)
