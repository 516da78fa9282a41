import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial.transform import Rotation

from benchmarks.studies.awkward import rotated
from python_models.pipeline.pose import estimate_pose
from python_models.training.augment import LabelledJaw, add_base, extract_tooth
from tests.jaws import jaw
from tests.mesh.samples import real_scans
from toothops.mesh import Mesh, find_scans, read_labelled
from toothops.metrics import tooth_iou
from toothops.models import ModelError, load_model, segment
from toothops.synthetic import JawConfig, generate_jaw


@pytest.fixture(scope="module")
def model():
    return load_model()


@pytest.fixture(scope="module")
def plain(model):
    return segment(jaw().mesh, model, "lower")


def numbers(result):
    return [tooth.fdi for tooth in result.teeth]


def test_a_generated_jaw_is_numbered(plain):
    scan = jaw()
    assert tooth_iou(plain.face_labels, scan.face_labels) > 0.8
    assert numbers(plain) == [*range(31, 38), *range(41, 48)]
    assert plain.warnings == ()
    for instance, tooth in enumerate(plain.teeth, 1):
        assert set(plain.labels[plain.instances == instance]) == {tooth.fdi}
        assert np.linalg.norm(tooth.centroid - scan.mesh.face_centres()[scan.face_labels == tooth.fdi].mean(0)) < 1.5


@pytest.mark.parametrize(("unit", "size"), [("in", 25.4), ("m", 1000)])
def test_pose_units_winding_and_face_order_change_nothing(model, plain, unit, size):
    mesh, turn = jaw().mesh, Rotation.random(random_state=0).as_matrix()
    order = np.random.default_rng(0).permutation(len(mesh.faces))
    result = segment(Mesh((mesh.vertices @ turn.T + 500) / size, mesh.faces[order, ::-1]), model)
    assert tooth_iou(result.face_labels, plain.face_labels[order]) > 0.93
    np.testing.assert_allclose(
        np.multiply(result.teeth[0].centroid, size), turn @ plain.teeth[0].centroid + 500, atol=0.5
    )
    units, inferred = result.warnings
    assert f"taken to be {unit}; --units" in units
    assert "inferred from the shape to be the lower" in inferred


def test_a_sixteen_times_denser_mesh_gets_the_same_teeth(model, plain):
    dense = trimesh.Trimesh(jaw().mesh.vertices, jaw().mesh.faces, process=False).subdivide().subdivide()
    result = segment(dense, model, "lower")
    assert tooth_iou(result.labels[: len(plain.labels)], plain.labels) > 0.9


def test_a_base_and_a_loose_fragment_are_gingiva(model, plain):
    based = add_base(LabelledJaw(jaw().mesh, plain.face_labels), np.random.default_rng(1))
    fragment = trimesh.creation.icosphere(2, radius=2).apply_translation((0, 5, 30))
    result = segment(trimesh.Trimesh(based.mesh.vertices, based.mesh.faces, process=False) + fragment, model, "lower")
    assert tooth_iou(result.face_labels[: len(based.labels)], based.labels) > 0.9
    assert not result.face_labels[(result.mesh.faces >= len(jaw().mesh.vertices)).all(1)].any()


def test_a_wall_above_the_crowns_does_not_turn_the_jaw_over(model, plain):
    mesh = jaw().mesh
    wall = trimesh.creation.annulus(49, 50, height=15).apply_translation((0, 0, mesh.vertices[:, 2].max() + 16))
    walled = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False) + wall
    assert estimate_pose(Mesh(walled.vertices, walled.faces), flipped=True).inward is False
    assert numbers(segment(walled, model, "lower")) == numbers(plain)


def test_part_of_an_arch_gets_a_warning_and_no_more_teeth(model):
    mesh = jaw().mesh
    result = segment(Mesh(mesh.vertices, mesh.faces[mesh.face_centres()[:, 0] > 13]), model, "lower")
    assert 3 <= len(result.teeth) <= 6
    assert "numbers are unsure" in result.warnings[-1]


def test_two_teeth_get_a_warning_and_no_company(model):
    scan = jaw(spacing=0.6)
    centres = scan.mesh.face_centres()
    crowns = centres[np.isin(scan.face_labels, (35, 36)), :2]
    near = (centres[:, 0] > 0) & (centres[:, 1] > crowns[:, 1].min()) & (centres[:, 1] < crowns[:, 1].max())
    result = segment(Mesh(scan.mesh.vertices, scan.mesh.faces[near]), model, "lower")
    assert len(result.teeth) == 2
    assert "numbers are unsure" in result.warnings[-1]


@pytest.mark.parametrize(
    "shape",
    [
        trimesh.creation.box((1, 1, 1)),
        trimesh.creation.box((30, 30, 30)),
        trimesh.creation.torus(25, 5),
        Mesh(np.array([[0, 0, 0], [50, 0, 0], [50, 50, 0], [0, 50, 0]]), np.array([[0, 1, 2], [0, 2, 3]])),
        Mesh(np.zeros((3, 3)), np.array([[0, 1, 2]])),
    ],
)
def test_other_shapes_have_no_teeth(model, shape):
    result = segment(shape, model)
    assert result.teeth == () and not result.labels.any()
    assert result.warnings[0].startswith("No teeth were found")


def test_wrong_units_are_named(model):
    assert "not in m, name its units with --units" in segment(jaw().mesh, model, units="m").warnings[0]


@pytest.mark.parametrize("option", [{"method": "best"}, {"jaw": "left"}, {"units": "feet"}])
def test_a_bad_option_is_named(model, option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        segment(jaw().mesh, model, **option)


def test_darch_alone_finds_the_same_teeth(model, plain):
    result = segment(jaw().mesh, model, "lower", method="darch")
    assert numbers(result) == numbers(plain)
    assert tooth_iou(result.face_labels, jaw().face_labels) > 0.85


def test_a_model_without_darch_segments_but_refuses_that_method(model, plain):
    alone = replace(model, darch=None)
    assert numbers(segment(jaw().mesh, alone, "lower")) == numbers(plain)
    with pytest.raises(ModelError, match="has no DArch"):
        segment(jaw().mesh, alone, method="darch")


def test_the_semantic_network_decides_the_numbers_and_a_closed_gap_is_reported(model, plain):
    changed = replace(model, network=copy.deepcopy(model.network))
    with torch.no_grad():
        for values in changed.network.classifier.parameters():
            values[[8, 16]] = values[[7, 15]]
        changed.network.classifier.bias[[7, 15]] -= 20
    result = segment(jaw().mesh, changed, "lower")
    assert set(numbers(result)) ^ set(numbers(plain)) == {37, 38, 47, 48}
    assert result.warnings[-1].endswith("numbers are unsure: 47, 37.")


def test_gaps_stay_gaps_and_third_molars_are_found(model):
    scan = generate_jaw(3, "upper", JawConfig(True, spacing=0.8))
    sparse = LabelledJaw(scan.mesh, scan.face_labels)
    assert numbers(segment(sparse.mesh, model, "upper")) == sparse.teeth.tolist() and len(sparse.teeth) == 16
    for tooth in (12, 16, 24):
        sparse = extract_tooth(sparse, tooth)
    result = segment(sparse.mesh, model, "upper")
    assert numbers(result) == sparse.teeth.tolist()
    assert tooth_iou(result.face_labels, sparse.labels) > 0.85


def test_holes_and_faces_without_area_change_no_tooth(model, plain):
    mesh = jaw().mesh
    kept = np.random.default_rng(0).random(len(mesh.faces)) > 0.03
    result = segment(Mesh(mesh.vertices, np.vstack([mesh.faces[kept], mesh.faces[:500, [0, 0, 1]]])), model, "lower")
    assert numbers(result) == numbers(plain)
    assert tooth_iou(result.face_labels[:-500], plain.face_labels[kept]) > 0.93


def test_a_stray_vertex_at_the_largest_float_changes_no_tooth(model, plain):
    vertices = jaw().mesh.vertices.copy()
    vertices[plain.labels.argmax()] = np.finfo(np.float32).max
    result = segment(Mesh(vertices, jaw().mesh.faces), model, "lower")
    assert tooth_iou(result.face_labels, plain.face_labels) > 0.93
    np.testing.assert_allclose([t.centroid for t in result.teeth], [t.centroid for t in plain.teeth], atol=0.5)


def test_a_mesh_from_trimesh_is_segmented_and_the_result_is_its_own(model, plain, tmp_path):
    trimesh.Trimesh(jaw().mesh.vertices, jaw().mesh.faces, process=False).export(tmp_path / "scan.glb")
    theirs = trimesh.load_mesh(tmp_path / "scan.glb", process=False)
    result = segment(theirs, model, "lower")
    theirs.vertices *= 2
    np.testing.assert_array_equal(result.mesh.vertices, plain.mesh.vertices)
    np.testing.assert_array_equal(result.labels, plain.labels)
    with pytest.raises(TypeError, match="got Scene"):
        segment(trimesh.load_scene(tmp_path / "scan.glb"), model)


def test_a_teapot_has_no_teeth(model):
    assert segment(real_scans("formats") / "teapot.stl", model).teeth == ()


@pytest.mark.parametrize(("name", "least"), [("based_lower.stl", 12), ("trimmed_lower.ply", 12), ("partial.stl", 4)])
def test_clinic_scans_have_teeth(model, name, least):
    result = segment(real_scans("full-size") / name, model)
    assert len(result.teeth) >= least
    assert any("part of an arch" in warning for warning in result.warnings) == (name == "partial.stl")


@pytest.mark.slow
@pytest.mark.parametrize("source", ["iosseg-test", "teeth3ds", "meshs"])
def test_the_shipped_model_reaches_its_floor_in_any_pose(model, source):
    scans, rng = map(read_labelled, find_scans(real_scans(source))), np.random.default_rng(0)
    scores = [tooth_iou(segment(rotated(scan.mesh, rng), model).face_labels, scan.face_labels) for scan in scans]
    assert np.mean(scores) >= 0.85
