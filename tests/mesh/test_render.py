import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from tests.mesh.samples import SQUARE, SQUARE_FACES, small_jaw
from toothops.mesh import Mesh, raster, render_png
from toothops.mesh.palette import label_colours


def picture(tmp_path, mesh, labels, rotation=None, title=""):
    render_png(tmp_path / "a.png", mesh, labels, rotation, title)
    with Image.open(tmp_path / "a.png") as image:
        return np.asarray(image).astype(float)


@pytest.mark.parametrize("batch_pixels", [300, 10**6])
def test_the_z_buffer_matches_brute_force(monkeypatch, batch_pixels):
    monkeypatch.setattr(raster, "_BATCH_PIXELS", batch_pixels)
    triangles = np.random.default_rng(0).uniform(-5, 35, (12, 3, 3))
    drawn = raster.rasterise(triangles.reshape(-1, 3), np.arange(36).reshape(-1, 3), 30, 20)

    rows, columns = np.divmod(np.arange(600), 30)
    corners = np.concatenate([triangles[..., :2], np.ones((12, 3, 1))], axis=2)
    weights = np.stack([columns, rows, np.ones(600)], axis=1) @ np.linalg.inv(corners)
    depth = np.where((weights >= 0).all(axis=2), (weights * triangles[:, None, :, 2]).sum(axis=2), np.inf)
    np.testing.assert_array_equal(drawn.pixels, np.flatnonzero(np.isfinite(depth.min(axis=0))))
    np.testing.assert_array_equal(drawn.faces, depth.argmin(axis=0)[drawn.pixels])
    np.testing.assert_allclose(drawn.weights.T, weights[drawn.faces, drawn.pixels], atol=1e-3)


@pytest.mark.parametrize(("jaw", "right_molar", "left_molar"), [("upper", 16, 26), ("lower", 46, 36)])
def test_the_patients_right_is_on_the_left(tmp_path, jaw, right_molar, left_molar):
    scan = small_jaw(jaw)
    image = picture(tmp_path, scan.mesh, scan.face_labels)
    occlusal = image[:, : image.shape[1] // 2]
    hues = occlusal / np.linalg.norm(occlusal, axis=2, keepdims=True)
    right, left = (
        np.median(np.nonzero(hues @ colour / np.linalg.norm(colour) > 0.9995)[1]) / occlusal.shape[1]
        for colour in label_colours(np.array([right_molar, left_molar]))
    )
    assert right < 0.3 < 0.7 < left


def test_pose_units_winding_and_unused_vertices_do_not_change_the_picture(tmp_path):
    scan, turn = small_jaw(), Rotation.from_rotvec([1, 2, 3]).as_matrix()
    moved = Mesh(np.vstack([scan.mesh.vertices @ turn / 1000 + 500, [0, 0, 0]]), scan.mesh.faces[:, ::-1])
    difference = picture(tmp_path, moved, scan.face_labels, turn) - picture(tmp_path, scan.mesh, scan.face_labels)
    assert np.abs(difference).mean() < 0.05


def test_any_title_is_drawn_as_text_even_over_a_mesh_without_extent(tmp_path):
    point = Mesh(0 * SQUARE, SQUARE_FACES)
    titled = picture(tmp_path, point, [0, 0], title="$\\frac{$ [red] 下颌 \udce9\nnext")
    changed_rows = np.flatnonzero((titled != picture(tmp_path, point, [0, 0])).any(axis=(1, 2)))
    assert 0 < len(changed_rows) < 30
