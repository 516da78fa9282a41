import json

import pytest

from tests.mesh.samples import obj, saved
from toothops.mesh import ScanError, read_labelled
from toothops.mesh.json_file import json_number, read_json_object

TEXT = json.dumps({"id_patient": "Müller", "jaw": "upper", "labels": [11, 12, 0, -1]}, indent=1, ensure_ascii=False)
SAVED_FORMS = {
    "byte-order-mark": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "windows-1252": TEXT.encode("cp1252"),
    "crlf": TEXT.replace("\n", "\r\n"),
    "capitals": TEXT.upper(),
    "strings": {" Labels ": ["11", " 12.0 ", 0.0, "-1"], "Jaw": "Maxilla"},
    "blank-jaw": {"labels": [11, 12, 0, -1], "jaw": " ", "face_labels": None},
    "same-key-twice": {"labels": [11, 12, 0, -1], "jaw": "U", "JAW": "U"},
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_labels_as_people_save_them(tmp_path, form):
    saved(tmp_path / "a.json", SAVED_FORMS[form])
    scan = read_labelled(saved(tmp_path / "a.obj", obj()))
    assert (scan.jaw, scan.vertex_labels.tolist()) == ("upper", [11, 12, 0, -1])


def test_a_suffix_in_capitals(tmp_path):
    saved(tmp_path / "A.JSON", TEXT)
    assert read_labelled(saved(tmp_path / "A.OBJ", obj())).jaw == "upper"


def test_keys_are_lower_case_at_every_depth_and_values_stay(tmp_path):
    path = saved(tmp_path / "a.json", {"Teeth": [{"ID": "007", "Note": "Crown"}]})
    assert read_json_object(path) == {"teeth": [{"id": "007", "note": "Crown"}]}


def test_no_value_silently_replaces_another(tmp_path):
    with pytest.raises(ScanError, match=r"a\.json: the key 'Labels' stands twice"):
        read_json_object(saved(tmp_path / "a.json", {"labels": [11], "Labels": [12]}))


@pytest.mark.parametrize(
    "value", ["1,5", "1_1", "", "nan", float("inf"), 10**400, True, None, [1]], ids=lambda v: repr(v)[:9]
)
def test_what_is_no_number(value):
    with pytest.raises(ValueError, match="the size must be a number, not"):
        json_number(value, "the size")
