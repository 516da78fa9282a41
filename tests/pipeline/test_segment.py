import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial.transform import Rotation

from python_models.pipeline.cleanup import remove_islands
from python_models.pipeline.pose import estimate_pose
from python_models.training.augment import LabelledJaw, add_base
from tests.jaws import jaw
from tests.mesh.samples import real_scans
from toothops.mesh import Mesh, find_scans, read_labelled
from toothops.mesh.sample import Surface
from toothops.metrics import tooth_iou
from toothops.models import load_model, segment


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


def test_pose_units_winding_and_face_order_change_nothing(model, plain):
    mesh, turn = jaw().mesh, Rotation.random(random_state=0).as_matrix()
    order = np.random.default_rng(0).permutation(len(mesh.faces))
    result = segment(Mesh((mesh.vertices @ turn.T + 500) / 25.4, mesh.faces[order, ::-1]), model)
    assert tooth_iou(result.face_labels, plain.face_labels[order]) > 0.93
    np.testing.assert_allclose(result.teeth[0].centroid, (turn @ plain.teeth[0].centroid + 500) / 25.4, atol=0.02)
    units, inferred = result.warnings
    assert "taken to be in; --units" in units
    assert "inferred from the shape to be the lower" in inferred


def test_a_sixteen_times_denser_mesh_gets_the_same_teeth(model, plain):
    dense = trimesh.Trimesh(jaw().mesh.vertices, jaw().mesh.faces, process=False).subdivide().subdivide()
    result = segment(dense, model, "lower", method="semantic")
    assert tooth_iou(result.labels[: len(plain.labels)], plain.labels) > 0.85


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


@pytest.mark.parametrize("option", [{"method": "darch"}, {"jaw": "left"}, {"units": "feet"}])
def test_a_bad_option_is_named(model, option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        segment(jaw().mesh, model, **option)


def test_islands_take_their_second_class():
    scan = jaw()
    truth = np.searchsorted(np.unique(scan.face_labels), scan.face_labels)
    probabilities = 0.4 * torch.nn.functional.one_hot(torch.from_numpy(truth), 17)
    clean = remove_islands(Surface.of(scan.mesh), probabilities)
    assert (clean == truth).mean() > 0.999
    top = scan.mesh.face_centres()[truth == 7][0]
    probabilities[np.linalg.norm(scan.mesh.face_centres() - top, axis=1) < 3, 1] = 0.6
    assert (probabilities.argmax(1).numpy() != truth).sum() > 20
    assert (remove_islands(Surface.of(scan.mesh), probabilities) != clean).sum() <= 2  # faces on the border


def test_a_teapot_has_no_teeth(model):
    assert segment(real_scans("formats") / "teapot.stl", model).teeth == ()


@pytest.mark.parametrize(("name", "least"), [("based_lower.stl", 12), ("trimmed_lower.ply", 12), ("partial.stl", 4)])
def test_clinic_scans_have_teeth(model, name, least):
    result = segment(real_scans("full-size") / name, model)
    assert len(result.teeth) >= least
    assert any("part of an arch" in warning for warning in result.warnings) == (name == "partial.stl")


@pytest.mark.slow
@pytest.mark.parametrize(("source", "floor"), [("iosseg-test", 0.78), ("teeth3ds", 0.65), ("meshs", 0.65)])
def test_the_shipped_model_reaches_its_floors(model, source, floor):
    scores = [
        tooth_iou(segment(path, model, method="semantic").face_labels, read_labelled(path).face_labels)
        for path in find_scans(real_scans(source))
    ]
    assert np.mean(scores) >= floor
