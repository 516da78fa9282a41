from functools import cache
from itertools import pairwise, product

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from python_models.pipeline.clicks import annotation_views, centroid_from_clicks
from tests.jaws import jaw
from tests.mesh.samples import SQUARE, SQUARE_FACES, real_scans
from toothops import fdi
from toothops.mesh import Mesh, find_scans, read_labelled
from toothops.mesh.raster import rasterise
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
        on_scan = (np.asarray(view.image)[rows, columns] != BACKGROUND).any(axis=1)
        assert on_scan.mean() > 0.98  # Some lie on the outline.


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


def visible_middles(view, scan, teeth):
    """The mean pixel of what the view shows of each tooth."""
    depth = scan.mesh.vertices @ np.cross(*view.projection[:, :3])
    width, height = view.image.size
    drawn = rasterise(np.column_stack([view.pixels(scan.mesh.vertices), depth]), scan.mesh.faces, width, height)
    pixels = np.column_stack(np.divmod(drawn.pixels, width)[::-1])
    return [pixels[scan.face_labels[drawn.faces] == tooth].mean(axis=0) for tooth in teeth]


@pytest.mark.slow
def test_clicks_on_the_visible_middle_of_real_teeth():
    errors, refused = [], []
    for scan in map(read_labelled, find_scans(real_scans("wei546"))[::3]):
        views, teeth = annotation_views(scan.mesh), [t for t in fdi.arch_order(scan.jaw) if t in scan.face_labels]
        clicks = np.stack([visible_middles(view, scan, teeth) for view in views], axis=1)
        centres, areas = scan.mesh.face_centres(), np.linalg.norm(scan.mesh.area_vectors(), axis=1)
        for tooth, own in zip(teeth, clicks, strict=True):
            truth = np.average(centres, 0, areas * (scan.face_labels == tooth))
            errors.append(np.linalg.norm(centroid_from_clicks(views, own) - truth))
        for (own, neighbour), slip in product(pairwise(clicks), np.eye(3, dtype=bool)):
            try:
                centroid_from_clicks(views, np.where(slip[:, None], neighbour, own))
                refused.append(False)
            except ValueError:
                refused.append(True)
    print(f"{len(errors)} teeth: median {np.median(errors):.2f} mm, worst {max(errors):.2f} mm")
    print(f"{sum(refused)} of {len(refused)} clicks on the next tooth were refused")
    assert np.median(errors) < 1.5 and max(errors) < 2.5 and np.mean(refused) > 0.98
