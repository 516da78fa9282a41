import codecs
import os
import struct

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.mesh.formats import TEXT_WRITERS, WRITERS, assert_refused, assert_square
from tests.mesh.samples import SQUARE, SQUARE_FACES, obj, ply, real_scans, saved, small_jaw, stl, vtp
from toothops.mesh import Mesh, ScanError, read_mesh
from toothops.mesh.formats.stl import weld

OBJ_POINTS = "v 0 0 0\nv 1.5 0 0\nv 1.5 1 0\nv 0 1 -0.25\n"


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_jaw(tmp_path, name):
    jaw = small_jaw().mesh
    mesh = read_mesh(saved(tmp_path / "Zoë 下颌" / name.upper(), WRITERS[name](jaw.vertices, jaw.faces)))
    np.testing.assert_allclose(mesh.vertices[mesh.faces], jaw.vertices[jaw.faces], atol=1e-9)
    assert len(mesh.vertices) == len(jaw.vertices)


@pytest.mark.parametrize("name", TEXT_WRITERS)
@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b"\r"),
        lambda text: text.replace(b"\n", b" \n\n"),
        lambda text: text.replace(b" ", b"\t"),
        lambda text: codecs.BOM_UTF8 + text,
        bytes.rstrip,
    ],
    ids=["crlf", "cr", "blank-lines", "tabs", "byte-order-mark", "no-last-newline"],
)
def test_text_as_editors_save_it(tmp_path, name, resave):
    assert_square(saved(tmp_path / name, resave(WRITERS[name]())))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_comments_in_any_encoding(tmp_path, encoding):
    note = "Müller vertex normal end_header".encode(encoding)
    assert_square(saved(tmp_path / "a.obj", b"# " + note + b"\n" + obj()))
    assert_square(saved(tmp_path / "a.ply", ply().replace(b"element", b"comment " + note + b"\nelement", 1)))
    assert_square(saved(tmp_path / "a.stl", stl(text=True).replace(b"solid", b"solid " + note)))


@pytest.mark.parametrize(
    "text",
    [
        "mtllib no.mtl\n" + OBJ_POINTS + "usemtl b\nf 1 2 3\ng other\nusemtl a\nf 1 3 4\n",
        OBJ_POINTS + "vn 0 0 1\nvn 0 1 0\nvt 0 0\nvt 1 1\nf 1/1/1 2/2/2 3/1/2\nf 1/2/2 3/2/1 4/1/1\n",
        "v 0 0 0\nv 1.5 0 0\nv 1.5 1 0\nf -3 -2 -1\no next\nv 0 1 -.25\nf -4 -2 -1\n",
        OBJ_POINTS + "f 1 2 3 4 # a quad\n",
        OBJ_POINTS + "f 1 2 \\\n3 4\n",
        OBJ_POINTS.replace("\n", " 0.9 0.5 0.5\n") + "f 1 2 3\nf 1 3 4\n",
    ],
    ids=["materials", "per-corner", "negative", "quad", "continued", "colours"],
)
def test_obj_dialects(tmp_path, text):
    assert_square(saved(tmp_path / "a.obj", text))


@pytest.mark.parametrize("line", ["f 1 2", "f 0 1 2", "f 1 2 3f", "f 1 2 3.5", "f /1 2 3 4", "f", "v 1 2", "v 1 2 x"])
def test_a_damaged_obj_line_is_named(tmp_path, line):
    assert_refused(saved(tmp_path / "a.obj", f"# C:\\\n{OBJ_POINTS}{line}\nf 1 2 3\n"), f"line 6 \\('{line}'")


@pytest.mark.parametrize("name", ["text.obj", "little.ply"])
def test_unused_and_doubled_vertices_keep_their_place(tmp_path, name):
    vertices, faces = np.vstack([[9, 9, 9], SQUARE, SQUARE[0]]), np.array([[3, 1, 2], [5, 3, 4]])
    mesh = read_mesh(saved(tmp_path / name, WRITERS[name](vertices, faces)))
    np.testing.assert_array_equal(mesh.vertices, vertices)
    np.testing.assert_array_equal(mesh.faces, faces)


def test_text_stl_in_capitals_with_unreadable_normals(tmp_path):
    assert_square(saved(tmp_path / "a.stl", stl(text=True).upper().replace(b"NORMAL", b"NORMAL -1.#IND00")))


@pytest.mark.parametrize("encode", [False, True])
def test_vtp_with_appended_data(tmp_path, encode):
    source = saved(tmp_path / "a.vtp", vtp())
    from vtkmodules.vtkIOXML import vtkXMLPolyDataReader, vtkXMLPolyDataWriter

    reader, writer = vtkXMLPolyDataReader(), vtkXMLPolyDataWriter()
    reader.SetFileName(str(source))
    writer.SetInputConnection(reader.GetOutputPort())
    writer.SetFileName(str(tmp_path / "b.vtp"))
    writer.SetEncodeAppendedData(encode)
    writer.Write()
    assert_square(tmp_path / "b.vtp")


def test_binary_stl_quirks(tmp_path):
    data = stl()
    for quirky in (b"solid jaw\n".ljust(80) + data[80:], data + b"\n", data + bytes(100), bytes(84) + data[84:]):
        assert_square(saved(tmp_path / "a.stl", quirky))


def test_binary_ply_with_a_camera_and_a_spare_byte(tmp_path):
    data = ply().replace(b"element", b"element camera 1\nproperty float view_px\nelement", 1)
    assert_square(saved(tmp_path / "a.ply", data.replace(b"end_header\n", b"end_header\n" + bytes(4)) + b"\n"))


def test_ply_with_only_some_faces_textured(tmp_path):
    data = ply()[: -2 * 13].replace(b"end_header", b"property list uchar float texcoord\nend_header")
    faces = struct.pack("<B3iB6f", 3, 0, 1, 2, 6, *range(6)) + struct.pack("<B3iB", 3, 0, 2, 3, 0)
    assert_square(saved(tmp_path / "a.ply", data + faces))


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian"])
def test_mixed_polygons_become_fans_in_order(tmp_path, encoding):
    path = saved(tmp_path / "a.ply", ply(faces=[[3, 2, 1], [0, 1, 2, 3], [1, 0, 3]], encoding=encoding))
    assert read_mesh(path).faces.tolist() == [[3, 2, 1], [0, 1, 2], [0, 2, 3], [1, 0, 3]]


def test_welding_is_exact_and_in_order_of_first_appearance():
    corners = np.random.default_rng(0).choice([-0.0, 0.0, 1.0, 1.0000001, -7.5], (600, 3)).astype(np.float32)
    seen = {}
    expected = [seen.setdefault(tuple(corner), len(seen)) for corner in corners.tolist()]
    vertices, index = weld(corners)
    assert index.tolist() == expected
    np.testing.assert_array_equal(vertices, list(seen))


@pytest.mark.parametrize("name", WRITERS)
def test_damaged_files_name_their_cause(tmp_path, name):
    write, path = WRITERS[name], tmp_path / name
    assert_refused(saved(path, b""), "empty")
    assert_refused(saved(path, write()[: -15 if name == "text.stl" else -3]), "truncated")
    assert_refused(saved(path, write(SQUARE, SQUARE_FACES[:0])), "no faces")
    assert_refused(saved(path, write(np.where(SQUARE == 1, np.nan, SQUARE))), "NaN|finite")
    assert_refused(saved(path, "<html>Not found</html>"), "not a|no faces")
    if name in TEXT_WRITERS:
        assert_refused(saved(path, write().replace(b"1.5", b"1,5")), "decimal point|damaged")
    if not name.endswith("stl"):
        assert_refused(saved(path, write(SQUARE, SQUARE_FACES + 1)), "vertex 4, but there are 4")


def test_an_stl_that_holds_more_than_it_claims_is_not_cut_short(tmp_path):
    assert_refused(saved(tmp_path / "a.stl", bytes(80) + struct.pack("<I", 1) + stl()[84:]), "claims 1 .* holds 2")


def test_paths_that_are_no_scan(tmp_path):
    assert_refused(tmp_path / "absent.stl", "No such file")
    assert_refused(saved(tmp_path / "a.txt", "text"), "STL, PLY, OBJ or VTP")
    os.mkfifo(tmp_path / "pipe.stl")
    assert_refused(tmp_path / "pipe.stl", "not a regular file")


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "text.vtp"])
@settings(max_examples=60)
@given(position=st.floats(0, 1), removed=st.integers(0, 4), inserted=st.binary(max_size=4))
def test_corrupt_bytes_give_a_mesh_or_a_scan_error(tmp_path_factory, name, position, removed, inserted):
    data = WRITERS[name]()
    cut = int(position * len(data))
    path = saved(tmp_path_factory.getbasetemp() / name, data[:cut] + inserted + data[cut + removed :])
    try:
        assert np.isfinite(read_mesh(path).face_centres()).all()
    except ScanError as error:
        assert name in str(error)


@pytest.mark.parametrize(
    ("vertices", "faces", "cause"),
    [(SQUARE[:, :2], SQUARE_FACES, "shape"), (SQUARE, SQUARE_FACES / 1, "integers"), (SQUARE, -SQUARE_FACES, "-3")],
)
def test_a_mesh_validates_itself(vertices, faces, cause):
    with pytest.raises(ScanError, match=cause):
        Mesh(vertices, faces)


@pytest.mark.parametrize(
    ("name", "vertices", "faces"),
    [
        ("20mm-xyz-cube.stl", 132, 260),
        ("cubevt.obj", 24, 12),
        ("fuze.ply", 502, 1000),
        ("fuze_ascii.ply", 502, 1000),
        ("iosseg_face_colours_007_L.ply", 8348, 16000),
        ("multibody.stl", 20, 32),
        ("negative_indices.obj", 8, 12),
        ("plane.ply", 4, 2),
        ("teapot.stl", 480, 894),
        ("two_objects_mixed_case_names.stl", 16, 24),
        ("vtk_ascii_1_down.stl", 5467, 9999),
    ],
)
def test_files_from_other_programs_match_trimesh(name, vertices, faces):
    path = real_scans("formats") / name
    mesh, expected = read_mesh(path), trimesh.load(path, force="mesh", process=False, skip_materials=True)
    assert (len(mesh.vertices), len(mesh.faces)) == (vertices, faces)
    assert np.linalg.norm(mesh.area_vectors(), axis=1).sum() == pytest.approx(expected.area, rel=1e-5)


def test_a_real_pentagon_and_a_real_point_cloud():
    assert read_mesh(real_scans("formats") / "polygonfaces.obj").faces.tolist() == [[0, 1, 2], [0, 2, 3], [0, 3, 4]]
    assert_refused(real_scans("formats") / "points_bin.ply", "no faces")
