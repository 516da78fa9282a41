from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from python_models.pipeline.clicks import annotation_views, centroid_from_clicks
from tests.jaws import jaw
from tests.mesh.samples import SQUARE, SQUARE_FACES
from toothops.mesh import Mesh
from toothops.mesh.shade import BACKGROUND
from toothops.metrics import instance_centroids

TURN = Rotation.from_rotvec([1, 2, 3]).as_matrix()


@cache
def scan_in_metres():
    """Views of a turned and shifted jaw, its face centres, and its true centroids."""
    scan = jaw()
    mesh = Mesh(scan.mesh.vertices @ TURN / 1000 + 0.5, scan.mesh.faces)
    return annotation_views(mesh), mesh.face_centres(), instance_centroids(scan.face_labels, mesh.face_centres())


def test_the_pictures_show_the_scan_where_the_projections_put_it():
    views, centres, _ = scan_in_metres()
    for view in views:
        drawn = np.argwhere((np.asarray(view.image) != BACKGROUND).any(axis=2))[:, ::-1]
        projected = view.pixels(centres)
        np.testing.assert_allclose([drawn.min(0), drawn.max(0)], [projected.min(0), projected.max(0)], atol=10)
        columns, rows = projected.round().astype(int).T
        assert (np.asarray(view.image)[rows, columns] != BACKGROUND).any(axis=1).mean() > 0.98  # Some lie on the outline.


def test_unsteady_clicks_give_the_true_centroids_in_the_scans_frame():
    views, _, centroids = scan_in_metres()
    rng = np.random.default_rng(0)
    for centroid in centroids:
        clicks = [view.pixels(centroid) + rng.uniform(-0.4, 0.4, 2) / view.mm_per_pixel for view in views]
        assert 1000 * np.linalg.norm(centroid_from_clicks(views, clicks) - centroid) < 1
    exact = [views[0].pixels(centroids[0]), None, views[2].pixels(centroids[0])]
    np.testing.assert_allclose(centroid_from_clicks(views, exact), centroids[0], atol=1e-9)


@pytest.mark.parametrize("wrong_view", range(3))
def test_a_click_on_the_next_tooth_is_refused(wrong_view):
    views, _, centroids = scan_in_metres()
    for tooth in range(6):
        clicks = [view.pixels(centroids[tooth + (index == wrong_view)]) for index, view in enumerate(views)]
        with pytest.raises(ValueError, match="clicks disagree"):
            centroid_from_clicks(views, clicks)


@pytest.mark.parametrize(
    ("clicks", "cause"),
    [
        ([(1, 1)], "each of the 3 views"),
        ([(1, 1), None, None], "at least two"),
        ([(1, 1), (1, np.nan), (1, 1)], "column and a row"),
        ([(1, 1), (1, 9000), (1, 1)], "column and a row"),
    ],
)
def test_clicks_that_fix_no_point_are_refused(clicks, cause):
    with pytest.raises(ValueError, match=cause):
        centroid_from_clicks(scan_in_metres()[0], clicks)


def test_a_mesh_without_crowns_needs_its_rotation():
    with pytest.raises(ValueError, match="give its rotation"):
        annotation_views(Mesh(SQUARE, SQUARE_FACES))
