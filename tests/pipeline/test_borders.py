import numpy as np
import pytest
import torch

from python_models.pipeline.borders import refine_borders
from tests.jaws import jaw
from tests.mesh.grids import height_field, unwelded
from toothops.mesh import Mesh
from toothops.mesh.sample import Surface


def refined(mesh, probabilities, **options):
    return refine_borders(mesh, Surface.of(mesh), torch.tensor(probabilities, dtype=torch.float32), **options)


def valley(spacing, noise=0.0):
    """A rounded groove along x = 0."""
    rng = np.random.default_rng(0)
    return height_field(lambda x, y: np.hypot(x, 0.1) + rng.normal(0, noise, len(x)), spacing)


def unsure_border(mesh, at=0.4, left=0, right=1):
    """Probabilities that cross at x = `at`."""
    probabilities = np.zeros((len(mesh.faces), 3))
    probabilities[:, right] = 0.5 + 0.5 * np.tanh(0.3 * (mesh.face_centres()[:, 0] - at))
    probabilities[:, left] = 1 - probabilities[:, right]
    return probabilities


def blurred_jaw():
    scan = jaw()
    truth = np.searchsorted(np.unique(scan.face_labels), scan.face_labels)
    logits = 6 * np.eye(17)[truth] + np.random.default_rng(0).normal(0, 1.5, (len(truth), 17))
    return scan.mesh, truth, torch.from_numpy(logits).softmax(1).numpy()


@pytest.mark.parametrize(("spacing", "noise"), [(0.75, 0), (0.2, 0.01), (0.06, 0.005)])
@pytest.mark.parametrize(("left", "right", "at"), [(0, 1, 0.4), (0, 1, -0.4), (1, 2, 0.4)])
def test_a_border_moves_into_the_groove_at_any_density(spacing, noise, left, right, at):
    mesh = valley(spacing, noise)
    x, probabilities = mesh.face_centres()[:, 0], unsure_border(mesh, at, left, right)
    truth = np.where(x > 0, right, left)
    assert np.abs(x[refined(mesh, probabilities, cut=False) != truth]).max() > 0.2
    assert np.abs(x[refined(mesh, probabilities) != truth]).max(initial=0) < 0.1


def test_neither_a_ridge_nor_a_groove_outside_the_band_draws_a_border():
    ridge = height_field(lambda x, y: -np.abs(x), 0.2)
    for mesh, at in ((ridge, 0.4), (valley(0.2), 3)):
        faint = 0.48 + 0.04 * unsure_border(mesh, at)[:, :2]  # Without a band, the groove would win.
        assert mesh.face_centres()[refined(mesh, faint) == 1, 0].min() > at / 2


def test_the_order_of_faces_and_doubled_vertices_change_nothing():
    mesh, truth, probabilities = blurred_jaw()
    classes, order = refined(mesh, probabilities), np.random.default_rng(0).permutation(len(truth))
    assert (classes != truth).sum() < (probabilities.argmax(1) != truth).sum() / 4
    assert (refined(unwelded(Mesh(mesh.vertices, mesh.faces[order])), probabilities[order]) == classes[order]).all()


def test_debris_and_holes_leave_the_border_in_the_groove():
    clean, rng = valley(0.2), np.random.default_rng(0)
    faces, count = clean.faces[rng.random(len(clean.faces)) > 0.03], len(clean.vertices)
    some = faces[rng.integers(0, len(faces), 300)]
    fins = np.column_stack([some[:, :2], count + np.arange(300)])
    loose = count + 300 + np.arange(3)[None]
    vertices = np.vstack([clean.vertices, clean.vertices[some[:, 0]] + [0, 0, 0.1], 30 + np.eye(3)])
    mesh = Mesh(vertices, np.vstack([faces, some, some[:, [0, 0, 1]], some[:, [0, 0, 0]], fins, loose]))
    classes, x = refined(mesh, unsure_border(mesh)), mesh.face_centres()[:, 0]
    assert (classes == (x > 0))[: len(faces)].mean() > 0.998
    assert classes[-1] == 0


@pytest.mark.parametrize("columns", [1, 2, 17])
def test_too_little_for_a_tooth_is_gingiva(columns):
    probabilities = np.eye(columns)[-1:]
    assert refined(Mesh(np.eye(3), np.array([[0, 1, 2]])), probabilities).tolist() == [0]


def test_an_island_takes_its_second_class():
    mesh, truth, _ = blurred_jaw()
    probabilities, centers = 0.4 * np.eye(17)[truth], mesh.face_centres()
    island = np.linalg.norm(centers - centers[truth == 7][0], axis=1) < 3
    probabilities[island, 1] = 0.6
    assert island.sum() > 20
    assert (refined(mesh, probabilities, cut=False) != truth).sum() <= island.sum() / 10  # faces on the border


@pytest.mark.parametrize("spacing", [0.5, 0.1])
@pytest.mark.parametrize("gap", ["hole", "gingiva"])
def test_a_part_of_a_crown_beyond_a_hole_is_no_island(spacing, gap):
    mesh = height_field(lambda x, y: 0 * x, spacing, 20)
    if gap == "hole":
        mesh = Mesh(mesh.vertices, mesh.faces[np.abs(mesh.face_centres()[:, 0] - 1) > 1])
    x, y, _ = mesh.face_centres().T
    crown = (np.hypot(x, y) < 5) & (np.abs(x - 1) > 1)
    classes = refined(mesh, np.where(crown[:, None], [0.1, 0.9], [0.9, 0.1]), cut=False)
    assert (classes == (crown if gap == "hole" else crown & (x < 1))).all()
