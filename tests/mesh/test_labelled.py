import codecs
import json
import statistics
from pathlib import Path

import numpy as np
import pytest

from tests.mesh.samples import IOSSEG_COLOURS, SQUARE, SQUARE_FACES, obj, ply, real_scans, saved, small_jaw, vtp
from toothops import fdi
from toothops.mesh import Mesh, ScanError, faces_to_vertices, find_scans, read_labelled, read_mesh, vertices_to_faces


def painted(*colours):
    channels = dict(zip(("red", "green", "blue"), np.transpose(colours), strict=True))
    return ply(faces=[[0, 1, 2]] * len(colours), face_data=channels)


def test_json_beside_the_mesh(tmp_path):
    saved(tmp_path / "a.v2.json", codecs.BOM_UTF8 + b'{"jaw": "Upper", "labels": [11, 11, 0, 0.0]}')
    scan = read_labelled(saved(tmp_path / "a.v2.obj", obj()))
    assert (scan.jaw, scan.level) == ("upper", "vertex")
    assert (scan.vertex_labels.tolist(), scan.face_labels.tolist()) == ([11, 11, 0, 0], [11, 0])


def test_ply_labels_per_polygon_or_vertex(tmp_path):
    scan = read_labelled(saved(tmp_path / "a.ply", ply(faces=[[0, 1, 2, 3], [0, 1, 2]], face_data={"label": [75, -1]})))
    assert (scan.jaw, scan.level, scan.face_labels.tolist()) == ("lower", "face", [75, 75, -1])
    scan = read_labelled(saved(tmp_path / "a.ply", ply(vertex_data={"Label": [0, 31, 31, 0]})))
    assert (scan.level, scan.face_labels.tolist()) == ("vertex", [31, 0])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a", {"labels": [11, 0, 0]}, r"a\.json: 3 labels for a mesh of 4 vertices"),
        ("a", {"face_labels": [11]}, "1 labels for a mesh of 2 faces"),
        ("a", {"labels": [11, 0, 0, 99]}, r"a\.json: label 99"),
        ("a", {"labels": [11, 0, 0, 11.5]}, r"label 11\.5"),
        ("a", {"labels": [11, 0, 0, None]}, "each item of .labels. must be a number, not null"),
        ("a", {"labels": "11 0 0 0"}, "flat list of numbers"),
        ("a", {"labels": [11, 0, 0, 31]}, "both jaws"),
        ("a", {"labels": [0, 0, 0, 0]}, "nothing names the jaw"),
        ("a", {"labels": [11] * 4, "jaw": "left"}, "'left', not 'upper'"),
        ("a", {"scanner": "any"}, "no labels found"),
        ("a", '{"labels": [11, 0', r"a\.json: not valid JSON"),
        ("a", "[" * 100_000, "not valid JSON"),
        ("a_lower", {"labels": [11] * 4, "jaw": "upper"}, "lower by its path but upper by its JSON"),
        ("a_L", {"labels": [11] * 4}, "lower by its path but upper by its tooth numbers"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_labels_name_file_and_cause(tmp_path, name, content, cause):
    saved(tmp_path / f"{name}.json", content)
    with pytest.raises(ScanError, match=cause):
        read_labelled(saved(tmp_path / f"{name}.obj", obj()))


def test_a_json_file_cannot_silently_replace_a_scans_own_labels(tmp_path):
    path = saved(tmp_path / "a.ply", ply(face_data={"label": [11, 0]}))
    for agreeing in ({"face_labels": [11, 0]}, {"labels": [11, 11, 11, 0]}, {"note": "no labels"}):
        saved(tmp_path / "a.json", agreeing)
        assert read_labelled(path).face_labels.tolist() == [11, 0]
    saved(tmp_path / "a.json", {"face_labels": [12, 0]})
    with pytest.raises(ScanError, match="differ"):
        read_labelled(path)


def test_read_mesh_opens_no_label_file_and_ignores_bad_labels(tmp_path, monkeypatch):
    path = saved(tmp_path / "a.ply", ply(face_data={"label": [99, 0]}))
    saved(tmp_path / "a.json", "broken")
    opened, real_open = [], Path.open
    monkeypatch.setattr(Path, "open", lambda self, *a, **k: opened.append(self) or real_open(self, *a, **k))
    assert len(read_mesh(path).faces) == 2
    assert opened == [path]


def test_colours_need_a_table_that_fits(tmp_path):
    red, white, blend = (255, 0, 0), (255, 255, 255), (255, 9, 9)
    path = saved(tmp_path / "a_lower.ply", painted(*[red] * 6, *[white] * 4, blend))
    with pytest.raises(ScanError, match="no labels found"):
        read_labelled(path)
    saved(tmp_path / "colors.json", {"upper": {"255,0,0": 11}, "lower": {" 255, 0, 0": "41"}})
    assert read_labelled(path).face_labels.tolist() == [41] * 6 + [0] * 4 + [-1]
    with pytest.raises(ScanError, match="both 11 and 41"):
        read_labelled(saved(tmp_path / "unnamed.ply", painted(red, white)))
    with pytest.raises(ScanError, match=r"colours in colors\.json"):
        read_labelled(saved(path, painted(red, *[(200, shade, 90) for shade in range(9)])))


@pytest.mark.parametrize("jaw", fdi.JAWS)
@pytest.mark.parametrize("direction", [1, -1])
def test_meshsegnet_numbers_from_either_side(tmp_path, jaw, direction):
    scan = small_jaw(jaw)
    numbering = [0, *fdi.arch_order(jaw)[1:-1][::direction]]
    data = vtp(scan.mesh.vertices, scan.mesh.faces, [numbering.index(label) for label in scan.face_labels])
    np.testing.assert_array_equal(read_labelled(saved(tmp_path / f"{jaw}.vtp", data)).face_labels, scan.face_labels)


def test_vtp_labels_are_not_guessed(tmp_path):
    assert read_labelled(saved(tmp_path / "a.vtp", vtp(face_labels=[11, 14]))).face_labels.tolist() == [11, 14]
    for name, cause in (("a.vtp", "do not tell the jaw"), ("upper.vtp", "left from right")):
        with pytest.raises(ScanError, match=cause):
            read_labelled(saved(tmp_path / name, vtp(face_labels=[0, 3])))


def test_labels_move_by_majority():
    mesh = Mesh(np.vstack([SQUARE, [5, 5, 5]]), np.vstack([SQUARE_FACES, [0, 3, 1]]))
    assert faces_to_vertices(mesh, [11, 0, 0]).tolist() == [0, 11, 11, 0, 0]
    assert vertices_to_faces(mesh, [0, 12, 11, 11, 0]).tolist() == [12, 11, 12]


def test_each_vertex_gets_the_highest_of_its_commonest_labels():
    rng = np.random.default_rng(0)
    mesh, labels = Mesh(rng.random((60, 3)), rng.integers(0, 60, (70, 3))), rng.choice([-1, 0, 11, 12], 70)
    ballots = [labels[np.nonzero(mesh.faces == vertex)[0]].tolist() or [0] for vertex in range(60)]
    assert faces_to_vertices(mesh, labels).tolist() == [max(statistics.multimode(each)) for each in ballots]


def test_a_real_painted_scan():
    scan = read_labelled(real_scans("formats") / "iosseg_face_colours_007_L.ply")
    assert set(scan.face_labels) == {0, *range(31, 38), *range(41, 48)}
    assert np.count_nonzero(scan.face_labels == 0) == 8266


def test_a_real_meshsegnet_scan_matches_its_fdi_copy():
    pytest.importorskip("vtkmodules", reason="reading VTP needs the optional vtk package")
    scan = read_labelled(real_scans("formats") / "meshsegnet_1_up.vtp")
    np.testing.assert_array_equal(scan.face_labels, read_labelled(real_scans("wei546") / "1_upper.ply").face_labels)


def test_the_teeth3ds_layout():
    paths = find_scans([real_scans("teeth3ds")])
    assert [read_labelled(path).jaw for path in paths] == [path.parents[1].name for path in paths]


def test_iosseg_colours_need_no_table(tmp_path):
    path = saved(tmp_path / "007_L.ply", painted(*[IOSSEG_COLOURS[label] for label in [0] * 300 + [31, 47]], (1, 2, 3)))
    assert read_labelled(path).face_labels.tolist() == [0] * 300 + [31, 47, -1]
    with pytest.raises(ScanError, match="upper by its path but lower by its tooth numbers"):
        read_labelled(path.rename(tmp_path / "007_U.ply"))


@pytest.mark.parametrize(
    "teeth",
    [[(255, 0, 0), (0, 255, 0), (0, 0, 255)], [(255, 0, 0), (127, 255, 0), (255, 125, 0)]],
    ids=["one-side", "one-foreign-tooth"],
)
def test_other_palettes_are_not_taken_for_iossegs(tmp_path, teeth):
    with pytest.raises(ScanError, match="no labels found"):
        read_labelled(saved(tmp_path / "001_U.ply", painted(*[(255, 255, 255)] * 50, *teeth)))


def test_the_built_in_table_is_the_real_scans(tmp_path):
    groups = json.loads((real_scans("formats") / "iosseg_colours.json").read_text())
    for group in groups.values():
        path = saved(tmp_path / "a.ply", painted((255, 255, 255), *(list(map(int, key.split(","))) for key in group)))
        assert read_labelled(path).face_labels.tolist() == [0, *group.values()]
    real = real_scans("formats") / "iosseg_face_colours_007_L.ply"
    alone = saved(tmp_path / "007_L.ply", real.read_bytes())
    np.testing.assert_array_equal(read_labelled(alone).face_labels, read_labelled(real).face_labels)
