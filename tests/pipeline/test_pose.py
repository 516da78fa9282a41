import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from python_models.pipeline.jaw import likeliest_jaw
from python_models.pipeline.pose import Pose, estimate_pose
from python_models.pipeline.units import plausible_units
from python_models.training.augment import LabelledJaw, add_base
from tests.jaws import jaw
from toothops.mesh import Mesh


@pytest.mark.parametrize("name", ["upper", "lower"])
@pytest.mark.parametrize(
    ("seed", "based", "inward"), [(0, False, False), (1, False, True), (2, True, False), (3, True, True)]
)
def test_any_pose_is_undone(name, seed, based, inward):
    scan = jaw(0, name)
    mesh = scan.mesh
    if based:
        mesh = add_base(LabelledJaw(mesh, scan.face_labels), np.random.default_rng(seed)).mesh
    turn = Rotation.random(random_state=seed).as_matrix()
    pose = estimate_pose(Mesh(mesh.vertices @ turn.T + 500, mesh.faces[:, ::-1] if inward else mesh.faces))
    assert pose.inward == inward
    assert np.degrees(Rotation.from_matrix(pose.rotation @ turn).magnitude()) < 10


def test_a_turn_is_about_the_occlusal_axis():
    tilt = Rotation.from_rotvec([1, 2, 3]).as_matrix()
    expected = Rotation.from_euler("z", 30, degrees=True).as_matrix() @ tilt
    np.testing.assert_allclose(Pose(tilt, np.zeros(3)).turned(30).rotation, expected)


@pytest.mark.parametrize("shape", [trimesh.creation.box((40, 30, 20)), trimesh.creation.icosphere(4, radius=25)])
def test_a_shape_without_crowns_has_no_pose(shape):
    assert estimate_pose(Mesh(shape.vertices, shape.faces)) is None


@pytest.mark.parametrize(
    ("unit", "size"), [("mm", 1), ("cm", 10), ("in", 25.4), ("m", 1000), (None, 1e-3), (None, 1e-200)]
)
def test_units_follow_from_the_size(unit, size):
    mesh = jaw().mesh
    assert plausible_units(Mesh(mesh.vertices / size, mesh.faces)) == unit


@pytest.mark.parametrize(
    ("network", "spacing", "teeth", "expected"),
    [
        (1.0, 5.6, 6, "lower"),
        (0.0, 7.8, 6, "upper"),
        (0.9, 6.6, 6, "upper"),
        (0.9, 5.6, 3, "upper"),
        (0.2, 0, 0, "lower"),
    ],
)
def test_clearly_sized_front_teeth_outvote_the_network(network, spacing, teeth, expected):
    centroids = {
        tooth: np.array([spacing * place, 0, 0]) for place, tooth in enumerate((13, 12, 11, 21, 22, 23)[:teeth])
    }
    assert likeliest_jaw(network, centroids)[0] == expected
